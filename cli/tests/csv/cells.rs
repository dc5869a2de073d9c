//! NULLs, numbers and dates, in columns whose type is given.

use super::*;

/// A file whose one column `v` has these cells, which quotes protect from the delimiter.
fn column(cells: &[&str]) -> String {
    cells.iter().fold("v\n".to_owned(), |file, cell| format!("{file}\"{cell}\"\n"))
}

#[track_caller]
fn assert_read(ty: &str, options: &str, cells: &[&str], expected: &str) {
    assert_eq!(rows(column(cells), &format!("--schema v:{ty} {options}")), expected);
}

#[track_caller]
fn assert_unread(ty: &str, options: &str, cell: &str, cause: &str) {
    assert_refused(
        column(&[cell]),
        &format!("--schema v:{ty} {options}"),
        &["line 2, column \"v\"", cell, cause],
    );
}

#[test]
fn an_empty_field_is_null_and_empty_quotes_are_text() {
    let schema = "--schema id:i64,t:text?,n:i64? --null NA";
    let file = "id,t,n\n1,,\n2,\"\",\"\"\n3,NA,NA\n4,\"NA\",\"NA\"\n";
    assert_eq!(rows(file, schema), r#"1|NULL|NULL / 2|""|NULL / 3|NULL|NULL / 4|"NA"|NULL"#);
    assert_eq!(rows("\"id\",\"t\",\"n\"\n\"1\",\"NA\",\"NA\"\n", schema), "1|NULL|NULL");
    assert_refused(
        "id,t\n1,\n",
        "--schema id:i64,t:text",
        &["line 2, column \"t\"", "does not allow NULL"],
    );
    assert_unread("i64?", "", "NULL", "--null 'NULL'");
}

#[test]
fn empty_quotes_in_a_file_that_quotes_everything_get_a_warning() {
    let file = "\"id\",\"t\"\n\"1\",\"\"\n";
    assert_eq!(rows(file, ""), r#"1|"""#);
    assert_mentions(&import(file, "").warnings, &["line 2", "--null ''"]);
    assert_eq!(rows(file, "--null="), "1|NULL");
}

#[test]
fn an_integer_may_be_spelled_as_a_float_but_is_never_rounded() {
    assert_read(
        "i64",
        "",
        &["12.0", "1e3", "1200E-2", "+7", "007", "-0.0"],
        "12 / 1000 / 12 / 7 / 7 / 0",
    );
    assert_read("i64", "", &["9007199254740993.0"], "9007199254740993");
    assert_read("i64", "", &["0E-38"], "0");
    assert_unread("i64", "", "12.5", "never rounded");
    assert_unread("i64", "", "1.234", "never rounded");
    assert_unread("i32", "", "3e9", "out of range");
    assert_unread("u64", "", "-1", "out of range");
    assert_unread("i64", "", "12 apples", "expected a number");
}

#[test]
fn decimals_and_floats_lose_nothing_in_silence() {
    assert_read("decimal(2)", "", &["1.5", "-.250", "1e2"], "1.50 / -0.25 / 100.00");
    assert_unread("decimal(2)", "", "1.0051", "never rounded");
    assert_read("f64", "", &["NaN", "-Infinity", "5e-324"], "NaN / -inf / 5e-324");
    assert_unread("f64", "", "1e999", "out of range");
    assert_unread("f64", "", "1e-999", "out of range");
}

#[test]
fn a_number_with_one_reading_is_read() {
    let cells =
        ["1,234.5", "1.234,5", "12,5", "−3", "1\u{a0}234,5", "1'234.5", "0,125", "1,234,567"];
    assert_read(
        "f64",
        "",
        &cells,
        "1234.5 / 1234.5 / 12.5 / -3.0 / 1234.5 / 1234.5 / 0.125 / 1234567.0",
    );
    assert_read("i64", "", &["1,234"], "1234");
    assert_read("f64", "", &["1.234"], "1.234");
    assert_unread("f64", "", "1,23,4", "--decimal-comma");
}

#[test]
fn a_number_with_two_readings_needs_the_rest_of_the_file_or_an_option() {
    assert_unread("f64", "", "1,234", "--decimal-comma");
    assert_unread("i64", "", "1,000", "--decimal-comma");
    assert_refused("a;b\n1.234;x\n", "", &["line 2, column \"a\"", "--decimal-comma"]);
    assert_read("f64", "--decimal-comma", &["1,234", "1.234"], "1.234 / 1234.0");
    assert_read("f64", "--decimal-point", &["1,234", "1.234"], "1234.0 / 1.234");
    assert_unread("f64", "--decimal-comma", "1.5", "--decimal-comma");
    assert_read("f64", "", &["1.234", "12,5"], "1234.0 / 12.5");
    assert_read("f64", "", &["1,234", "12.5"], "1234.0 / 12.5");
}

#[test]
fn a_late_decimal_comma_exposes_an_early_guess() {
    let file = format!("v\n1.234\n{}\"12,5\"\n", "1\n".repeat(100_000));
    assert_refused(&file, "--schema v:f64", &["line 100003", "line 2", "--decimal-comma"]);
    assert_eq!(import(&file, "").rows[0], [1234.0.into()]);
}

#[test]
fn dates_are_read_unless_the_day_and_month_could_swap() {
    for cell in [
        "2024-01-31",
        "2024/1/31",
        "20240131",
        "31 Jan 2024",
        "31-JAN-2024",
        "31 Januar 2024",
        "January 31, 2024",
        "31JAN2024",
        "31.01.2024",
        "31/01/2024",
        "1/31/2024",
        "2024-01-31 00:00:00",
    ] {
        assert_read("date", "", &[cell], "2024-01-31");
    }
    assert_read("date", "", &["01.02.2024"], "2024-02-01");
    for cell in ["01/02/2024", "31/01/24", "2023-02-29", "45322", "May 2024", "31/01/+2024"] {
        assert_unread("date", "", cell, "--date-format");
    }
    assert_unread("date", "", "2024-01-31 08:30", "time of day");
}

#[test]
fn any_cell_settles_the_order_of_its_column() {
    for schema in ["", "--schema d:date"] {
        assert_eq!(rows("d\n25/04/2024\n03/04/2024\n", schema), "2024-04-25 / 2024-04-03");
        assert_eq!(rows("d\n03/04/2024\n25/04/2024\n", schema), "2024-04-03 / 2024-04-25");
        assert_eq!(rows("d\n03-04-2024\n04-25-2024\n", schema), "2024-03-04 / 2024-04-25");
    }
    assert_refused("a,b\n25/04/2024,03/04/2024\n", "", &["column \"b\"", "--date-format"]);
}

#[test]
fn the_last_line_of_a_long_file_settles_the_order() {
    let text = format!("d\n{}25/04/2024 08:30\n", "03/04/2024 08:30\n".repeat(100_000));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &text).unwrap();
    for schema in ["", "--schema d:timestamp"] {
        let imported = open(Source::open(file.path()).unwrap(), schema).and_then(drain).unwrap();
        assert_eq!(imported.rows[0][0].to_string(), "2024-04-03T08:30:00Z");
        assert_eq!(imported.rows.len(), 100_001);
    }
    assert_refused(text, "--schema d:timestamp", &["line 2", "--date-format"]);
}

#[test]
fn a_column_with_both_orders_is_refused() {
    for schema in ["", "--schema d:date"] {
        let pieces = ["line 2", "03/25/2024", "line 3", "25/04/2024", "--date-format"];
        assert_refused("d\n03/25/2024\n25/04/2024\n", schema, &pieces);
    }
}

#[test]
fn the_end_of_time_names_null() {
    let file = "id,valid_to\n1,2024-05-01 10:00:00\n2,9999-12-31 23:59:59\n";
    let advice = "--null '9999-12-31 23:59:59'";
    assert_refused(file, "--schema id:i64,valid_to:timestamp", &["line 3", advice, "timestamp?"]);
    assert_mentions(&import(file, "").warnings, &["line 3", advice]);
    let options = Options { null: vec!["9999-12-31 23:59:59".into()], ..Options::default() };
    let imported = drain(Reader::infer(stream(file), &options, |_| {}).unwrap()).unwrap();
    assert_eq!(imported.schema.to_string(), "id:i64,valid_to:timestamp?");
}

#[test]
fn an_offset_may_have_seconds() {
    for cell in ["2021-03-04 00:00:00+05:30:00", "4 Mar 2021 00:00:15 +053015"] {
        assert_read("timestamp", "", &[cell], "2021-03-03T18:30:00Z");
    }
    assert_read("timestamp", "", &["1900-01-01 00:00:00+00:19:32"], "1899-12-31T23:40:28Z");
}

#[test]
fn a_date_format_settles_the_order() {
    assert_read(
        "date",
        "--date-format %d/%m/%Y",
        &["01/02/2024", "2024-03-04"],
        "2024-02-01 / 2024-03-04",
    );
    assert_read("timestamp", "--date-format %m/%d/%y", &["1/2/24 8:30 PM"], "2024-01-02T20:30:00Z");
    assert_read(
        "timestamp",
        "--date-format %Y%m%d-%H%M%z",
        &["20240131-0830+0100"],
        "2024-01-31T07:30:00Z",
    );
    assert_unread("date", "--date-format %d/%m/%Y", "01/31/2024", "--date-format");
    assert_unread("date", "--date-format %d/%m/%Y", "01/02/24", "--date-format");
}

#[test]
fn a_timestamp_with_no_zone_is_utc() {
    for cell in [
        "2024-01-31T00:30:00Z",
        "2024-01-31 00:30",
        "2024-01-31 06:00:00+05:30",
        "2024-01-30 19:30:00.000 -0500",
        "2024-01-31 01:30:00+01",
        "31 Jan 2024 12:30 am UTC",
    ] {
        assert_read("timestamp", "", &[cell], "2024-01-31T00:30:00Z");
    }
    assert_unread("timestamp", "", "2016-12-31T23:59:60Z", "--date-format");
    assert_unread("timestamp", "", "2024-01-31 00:30 EST", "--date-format");
    assert_unread("timestamp", "", "2024-01-31 00:30:00.1234567891", "--date-format");
}

#[test]
fn bools_and_bytes() {
    assert_read("bool", "", &["TRUE", "no", "1", "f"], "true / false / true / false");
    assert_unread("bool", "", "2", "true or false");
    assert_eq!(
        rows("a,b\n\\x00FF,\\x01\n\\x,\\x020304\n", "--schema a:bytes,b:bytes"),
        r"\x00ff|\x01 / \x|\x020304"
    );
    assert_unread("bytes", "", "00ff", "hexadecimal");
}
