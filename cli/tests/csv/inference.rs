//! The types that a file is given when it comes with no schema.

use super::*;

fn type_of(cells: &[&str]) -> String {
    let file = cells.iter().fold("k\tv\n".to_owned(), |file, cell| format!("{file}k\t{cell}\n"));
    import(file, "").schema.columns()[1].to_string()[2..].to_owned()
}

#[test]
fn each_column_gets_the_first_type_that_holds_it() {
    for (cells, ty) in [
        (&["1", "-2"][..], "i64"),
        (&["1", ""], "i64?"),
        (&["1", "\"\""], "text"),
        (&["1,234", "1,234,567"], "i64"),
        (&["1", "18446744073709551615"], "u64"),
        (&["1", "1.5", "NaN", "1e-7"], "f64"),
        (&["0.10000000000000001", "0.30000000000000004"], "f64"),
        (&["true", "FALSE"], "bool"),
        (&["2024-01-31", "1 Feb 2024"], "date"),
        (&["2024-01-31", "2024-01-31 08:30"], "timestamp"),
        (&[r"\x00ff"], "bytes"),
        (&["a", "\"\""], "text"),
        (&[""], "text?"),
    ] {
        assert_eq!(type_of(cells), ty, "{cells:?}");
    }
}

#[test]
fn inference_loses_nothing() {
    for (cells, ty) in [
        (&["12345", "00501"][..], "text"),
        (&["1234567890123456789012345"], "text"),
        (&["+4930123456"], "text"),
        (&["030 123 456", "130 123 456"], "text"),
        (&["192.168.100.200"], "text"),
        (&["1e999"], "text"),
        (&["1", "true"], "text"),
        (&["9999-12-31", "2024-01-31 08:30"], "text"),
        (&["9007199254740993", "0.5"], "decimal(1)"),
        (&["0.12345678901234567890123"], "decimal(23)"),
        (&["-1", "18446744073709551615"], "decimal(0)"),
    ] {
        assert_eq!(type_of(cells), ty, "{cells:?}");
    }
}

#[test]
fn one_fraction_after_a_million_integers_makes_a_float() {
    let mut reports = Vec::new();
    let file = format!("n\n{}1.5\n", "1\n".repeat(1_000_000));
    let reader =
        Reader::infer(stream(file), &Options::default(), |bytes| reports.push(bytes)).unwrap();
    assert_eq!(reader.schema().to_string(), "n:f64");
    assert!(
        reports.is_sorted() && reports.len() > 1 && reports.last().copied() == reader.size(),
        "{reports:?}"
    );
}

#[test]
fn a_few_odd_cells_make_text_with_a_warning() {
    let file = "k,n\na,NA\nb,1\nc,2\nd,oops\ne,3\n";
    let imported = import(file, "");
    assert_eq!(imported.schema.to_string(), "k:text,n:text");
    assert_mentions(&imported.warnings, &["column \"n\"", "\"NA\" on line 2", "--null 'NA'"]);
    assert_mentions(&import(file, "--null NA").warnings, &["\"oops\" on line 5"]);
    let imported = import(file, "--null NA --null oops");
    assert_eq!(
        (imported.schema.to_string().as_str(), imported.warnings.as_str()),
        ("k:text,n:i64?", "")
    );
}

#[test]
fn quotes_mark_text_unless_they_are_a_habit() {
    assert_eq!(rows("a,b\n\"1.50\",x\n", ""), r#""1.50"|"x""#);
    assert_eq!(rows("a,b\n\"1.50\",\"x\"\n", ""), r#"1.5|"x""#);
    assert_eq!(rows("\"a\",\"b\"\n\"1\",\"x\"\n\"\",\"y\"\n", ""), r#"1|"x" / NULL|"y""#);
    assert_eq!(rows("a,b\n\"1,234.5\",x\n", ""), r#"1234.5|"x""#);
}

#[test]
fn one_column_shows_the_decimal_mark_of_another() {
    assert_eq!(rows("a;b;c\n1.234;1,234;0,5\n", ""), "1234|1.234|0.5");
}

#[test]
fn the_printed_schema_reads_the_same_rows() {
    let file = ",\"a,b\",c:d\n1,2024-01-31,\n2,2024-02-01,x\n";
    let inferred = import(file, "");
    assert_eq!(inferred.schema.to_string(), r#"column1:i64,"a,b":date,"c:d":text?"#);
    assert_eq!(import(file, &format!("--schema {}", inferred.schema)), inferred);
}

#[test]
fn quotes_do_not_make_a_date_text() {
    let file = "id,at,who\n1,\"2021-02-03 18:33:59\",ann\n2,\"2021-02-04 09:00:00\",bo\n";
    assert_eq!(rows(file, ""), r#"1|2021-02-03T18:33:59Z|"ann" / 2|2021-02-04T09:00:00Z|"bo""#);
    assert_eq!(type_of(&["\"2021-02-03\""]), "date");
    let file = "id,at\n1,\"2021-02-03 18:33:59\"\n2,\"\"\n";
    assert_mentions(&import(file, "").warnings, &["column \"at\" is text"]);
}

#[test]
fn amounts_are_text_with_a_warning() {
    for amount in ["$1234.50", "-$3", "12,50 €", "USD 7", "15%", "(5.00)", "5.00-", "１２．５"]
    {
        let imported = import(format!("id\tamount\n1\t{amount}\n2\t{amount}\n"), "");
        assert_eq!(imported.schema.to_string(), "id:i64,amount:text");
        assert_mentions(&imported.warnings, &["\"amount\" is text", amount, "plainly a number"]);
    }
    assert_eq!(import("id,code\n1,N14228\n2,00501\n3,$\n", "").warnings, "");
}

#[test]
fn a_float_holds_the_large_integers_that_it_can() {
    let imported = import("x\n999999999999998592\n3.35924601921679e-12\n", "");
    assert_eq!(imported.rows, [[999999999999998592.0.into()], [3.35924601921679e-12.into()]]);
    assert_eq!(type_of(&["999999999999998593", "3.35924601921679e-12"]), "text");
}
