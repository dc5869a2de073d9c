//! Encodings, delimiters, quotes, headers, and the lines that are not rows.

use std::io::{self, Write};

use super::*;

const SCHEMA: &str = "--schema id:i64,name:text";
const CLEAN: &str = "id,name\n1,Zoë\n2,Bob\n";
const ROWS: &str = r#"1|"Zoë" / 2|"Bob""#;

/// With the schema and without.
#[track_caller]
fn assert_same_rows(file: impl AsRef<[u8]>, arguments: &str) {
    assert_eq!(rows(&file, &format!("{SCHEMA} {arguments}")), ROWS);
    assert_eq!(rows(&file, arguments), ROWS);
    assert_eq!(import(&file, arguments).schema.to_string(), "id:i64,name:text");
}

#[track_caller]
fn assert_always_refused(file: impl AsRef<[u8]>, pieces: &[&str]) {
    assert_refused(&file, SCHEMA, pieces);
    assert_refused(&file, "", pieces);
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn byte_order_marks_and_line_ends_change_nothing() {
    let marked = format!("\u{feff}{CLEAN}");
    assert_same_rows(&marked, "");
    assert_same_rows(utf16(&marked, u16::to_le_bytes), "");
    assert_same_rows(utf16(&marked, u16::to_be_bytes), "");
    assert_same_rows(CLEAN.replace('\n', "\r\n"), "");
    assert_same_rows(CLEAN.replace('\n', "\r"), "");
    assert_same_rows("id,name\n1,Zoë\r\n2,Bob\r", "");
    assert_same_rows(CLEAN.trim_end(), "");
}

#[test]
fn the_header_decides_the_delimiter() {
    for delimiter in [";", "\t", "|"] {
        assert_same_rows(CLEAN.replace(',', delimiter), "");
    }
    assert_same_rows(format!("sep=:\r\n{}", CLEAN.replace(',', ":")), "");
    assert_same_rows(CLEAN.replace(',', "~"), "--delimiter ~");
    assert_eq!(rows("a,b\nx;y;z,1\n", ""), r#""x;y;z"|1"#);
    assert_eq!(rows("name;price, net\nx;1\n", ""), r#""x"|1"#);
    assert_eq!(rows("a,\"b;c\"\n1,\"x;y\"\n", ""), r#"1|"x;y""#);
    assert_refused("a;b,c\n1;2,5\n", "", &["line 1", "--delimiter"]);
    assert_eq!(rows("a;b,c\n1;2,5\n", "--delimiter ;"), "1|2.5");
}

#[test]
fn blank_lines_are_skipped_and_counted() {
    let file = "\nid,name\n\n1,Zoë\n  \n,\n2,Bob\n , ,,\n\n";
    assert_same_rows(file, "");
    let imported = import(file, SCHEMA);
    assert_eq!((imported.lines, imported.lines_skipped), (vec![4, 7], 6));
    assert_same_rows(file.replace('\n', "\r\n"), "");
}

#[test]
fn a_separator_may_end_every_line_but_not_just_some() {
    assert_same_rows(CLEAN.replace('\n', ",\n"), "");
    assert_same_rows("id,name\n1,Zoë,\n2,Bob,\n", "");
    assert_refused("a,b,c\n1,x,\n2,Smith, J,\n", "", &["line 3", "expected 3 fields, found 4"]);
    assert_refused("a,b,c\n2,Smith, J,\n1,x,\n", "", &["line 2", "expected 3 fields, found 4"]);
    assert_always_refused("id,name,\n1,a,\n2,b,c\n", &["line 3", "\"c\""]);
}

#[test]
fn with_one_column_a_blank_line_between_rows_is_null() {
    let imported = import("n\n1\n\n \n2\n\n\n", "");
    assert_eq!(imported.rows, [[1i64.into()], [Value::Null], [Value::Null], [2i64.into()]]);
    assert_eq!((imported.lines, imported.lines_skipped), (vec![2, 3, 4, 5], 2));
}

#[test]
fn quotes_hold_separators_quotes_and_line_breaks() {
    assert_same_rows("\"id\",\"name\"\n\"1\",\"Zoë\"\n\"2\",\"Bob\"", "");
    let file = "id,name\n1,\"a,\"\"b\"\"\r\n\nc\"\n2,5\" nail\n";
    assert_eq!(rows(file, ""), r#"1|"a,\"b\"\r\n\nc" / 2|"5\" nail""#);
    assert_eq!(import(file, "").lines, [2, 5]);
}

#[test]
fn only_bare_fields_are_trimmed() {
    let file = "id , name\n 1 , a \n2, \" b,c \" \n";
    assert_eq!(rows(file, ""), r#"1|"a" / 2|" b,c ""#);
    assert_eq!(rows(file, &format!("{SCHEMA} --no-trim")), r#"1|" a " / 2|" b,c ""#);
}

#[test]
fn columns_are_matched_by_name() {
    assert_eq!(rows("Unit Price ,ID\n2,1\n", "--schema id:i64,unit_price:i64"), "1|2");
    assert_eq!(rows("A,a\n2,1\n", "--schema a:i64,A:i64"), "1|2");
    assert_refused("Id,ID,name\n1,2,x\n", SCHEMA, &["line 1", "column \"id\"", "fields 1 and 2"]);
    assert_refused("A B\n1\n", "--schema ab:i64,a_b:i64", &["spell it exactly"]);
    assert_refused("x,y\n1,2\n", SCHEMA, &["\"x\", \"y\"", "\"id\", \"name\"", "--no-header"]);
    assert_refused("a,a\n1,2\n", "", &["line 1", "two columns are named \"a\""]);
}

#[test]
fn a_column_that_the_schema_lacks_is_skipped_with_a_warning() {
    let file = "id,extra,name\n1,x,Zoë\n2,y,Bob\n";
    assert_eq!(rows(file, SCHEMA), ROWS);
    assert_mentions(&import(file, SCHEMA).warnings, &["skipped", "\"extra\""]);
    assert_eq!(import(CLEAN, SCHEMA).warnings, "");
}

#[test]
fn a_missing_column_takes_its_default_or_null() {
    let schema = "--schema id:i64,n:i32=7,note:text?";
    assert_eq!(rows("id\n1\n", schema), "1|7|NULL");
    assert_mentions(
        &import("id\n1\n", schema).warnings,
        &["\"n\", so it takes its default", "\"note\", so it is NULL"],
    );
    assert_refused("id\n1\n", SCHEMA, &["line 1", "no column \"name\""]);
}

#[test]
fn a_title_is_skipped_when_a_later_line_is_clearly_the_header() {
    for title in ["Staff\n", "Staff,\n,\n", "Staff list\n\n", "Exported: 2024-01-31\nBy: me\n\n"] {
        assert_same_rows(format!("{title}{CLEAN}"), "");
        assert_mentions(&import(format!("{title}{CLEAN}"), "").warnings, &["title"]);
    }
    assert_same_rows(format!("Staff, 2024\n{}", CLEAN.replace(',', ";")), "");
    assert_eq!(rows(",a,b\nx,NA,NA\ny,1,2\n", "--null NA"), r#""x"|NULL|NULL / "y"|1|2"#);
}

#[test]
fn an_unclear_title_names_skip_rows() {
    let file = "Staff\nname,city\nAnn,Oslo\nBob,Rome\n";
    for file in [file, &file.replace(',', ";")] {
        assert_refused(file, "", &["line ", "--skip-rows 1"]);
        assert_eq!(rows(file, "--skip-rows 1"), r#""Ann"|"Oslo" / "Bob"|"Rome""#);
    }
    assert_refused(format!("By me\n{file}"), "", &["line 3", "--skip-rows 2"]);
    assert_same_rows(format!("\"An open quote\n{CLEAN}"), "--skip-rows 1");
}

#[test]
fn a_row_of_units_names_skip_rows() {
    let file = "id,name\n(number),\n1,Zoë\n2,Bob\n";
    assert_always_refused(file, &["line 2", "column \"id\"", "--skip-rows 2-2"]);
    assert_same_rows(file, "--skip-rows 2-2");
    assert_refused("k,v\n,-\nx,2\n", "", &["line 2", "--skip-rows 2-2"]);
    assert_refused("t,v\ns,km/h\n1,2\n", "", &["line 2", "--skip-rows 2-2"]);
    assert_eq!(rows("t,v\ns,km/h\n1,2\n", "--keep-all-rows"), r#""s"|"km/h" / "1"|"2""#);
}

#[test]
fn a_row_of_totals_names_skip_rows() {
    let file = "item,n\nnut,1\nbolt,2\nTotal,3\n\n";
    assert_refused(file, "", &["line 4", "totals", "--skip-rows 4-"]);
    assert_refused(file, "--schema item:text,n:i64", &["line 4", "--skip-rows 4-"]);
    assert_eq!(rows(file, "--skip-rows 4-"), r#""nut"|1 / "bolt"|2"#);
    assert_eq!(import(file, "--keep-all-rows").rows.len(), 3);
    assert_eq!(rows("firm,n\nShell,1\nTotal,2\nBP,3\n", ""), r#""Shell"|1 / "Total"|2 / "BP"|3"#);
}

#[test]
fn a_file_with_no_header_does_not_lose_its_first_row() {
    let file = "1,Zoë\n2,Bob\n";
    assert_always_refused(file, &["line 1", "--no-header"]);
    assert_eq!(rows(file, "--no-header"), ROWS);
    assert_eq!(rows(file, &format!("{SCHEMA} --no-header")), ROWS);
    assert_eq!(rows(file, "--skip-rows 0"), r#"2|"Bob""#);
    assert_refused("\"2021-02-03 18:33:59\",ann\n", "", &["line 1", "--no-header"]);
    assert_eq!(rows("country,2023,2024\nPeru,1,2\n", ""), r#""Peru"|1|2"#);
}

#[test]
fn bytes_that_are_not_utf8_name_the_encoding() {
    let file = b"id,name\n1,a\n2,it\x92s\n";
    assert_always_refused(file, &["line 3", "0x92", "--encoding windows-1252"]);
    assert_eq!(rows(file, "--encoding windows-1252"), r#"1|"a" / 2|"it’s""#);
    let late = [b"id,name\n", &b"1,a\n".repeat(300_000)[..], b"2,\"a\n\xe9\"\n"].concat();
    assert_always_refused(late, &["line 300003", "0xe9"]);
    assert_always_refused(b"id,name\n1,\xc3", &["line 2", "--encoding"]);
    assert_always_refused(utf16(CLEAN, u16::to_le_bytes), &["--encoding utf-16le"]);
    assert_same_rows(utf16(CLEAN, u16::to_le_bytes), "--encoding utf-16le");
    assert_always_refused(b"\x1f\x8b\x08\0", &["compressed"]);
}

#[test]
fn a_character_that_decoding_lost_is_never_silent() {
    assert_refused(b"id,name\n1,a\n2,\x82\n", "--encoding shift_jis", &["line 3", "Shift_JIS"]);
    assert_refused(b"id,name\n1,\xe9\n", "--encoding utf-8", &["line 2", "0xe9"]);
    let cut_short = [&utf16("\u{feff}id,name\n1,a", u16::to_le_bytes)[..], b"b"].concat();
    assert_mentions(&import(cut_short, "").warnings, &["line 2", "U+FFFD"]);
    assert_eq!(rows("id,name\n1,\u{fffd}\n", ""), "1|\"\u{fffd}\"");
    assert_always_refused(utf16("id\n1\n", u16::to_be_bytes), &["line 1", "--encoding utf-16"]);
    assert_same_rows(format!("\u{feff}{CLEAN}"), "--encoding windows-1252");
}

#[test]
fn a_quote_that_swallows_rows_gets_a_warning() {
    let tabs = "id\ttitle\n1\t\"Open road\n2\tmiddle\n3\tsingle 12\"\n4\tlast\n";
    for file in [tabs, &tabs.replace('\t', ","), &tabs.replace('\n', "\r\n")] {
        assert_mentions(&import(file, "").warnings, &["line 2", "--quote none"]);
        let expected = r#"1|"\"Open road" / 2|"middle" / 3|"single 12\"" / 4|"last""#;
        assert_eq!(rows(file, "--quote none"), expected);
    }
    assert_eq!(import("id,address\n1,\"12 Main St\nSpringfield, IL\"\n", "").warnings, "");
}

#[test]
fn a_quote_that_is_refused_names_the_option_that_reads_it() {
    let file = "id\tname\n1\tplain\n2\t\"Blue\" Monday\n3\t12\" single\n";
    assert_always_refused(file, &["line 3", "--quote none"]);
    assert_eq!(rows(file, "--quote none"), r#"1|"plain" / 2|"\"Blue\" Monday" / 3|"12\" single""#);
    assert_always_refused("id\tname\n1\t\"a\n", &["line 2", "--quote none"]);
    assert_refused("a\tb\tc\n1\t\"x\ty\n2\tx\ty\"\n", "", &["line 2", "--quote none"]);
}

#[test]
fn fields_separated_by_spaces_are_not_taken_for_one_column() {
    let file = "0.7 1.0 0.17\n0.2 0.0 -0.81\n1.5 1.0 0.33\n";
    for file in [file, "x  y\n1  2\n", "ann 30\nbo 25\ncy 41\n"] {
        assert_refused(file, "", &["line 1", "--delimiter", "--no-header"]);
    }
    assert_refused(file, "--no-header", &["--delimiter"]);
    let options = Options { delimiter: Some(b' '), no_header: true, ..Options::default() };
    let imported = drain(Reader::infer(stream(file), &options, |_| {}).unwrap()).unwrap();
    assert_eq!(imported.rows[0], [0.7.into(), 1.0.into(), 0.17.into()]);
    assert_eq!(rows("ship name\nApollo 11\nApollo 12\n", ""), r#""Apollo 11" / "Apollo 12""#);
    assert_eq!(rows("made on\n31 Jan 2024\n", ""), "2024-01-31");
    assert_eq!(rows("x y\n1 2\n", "--delimiter ,"), r#""1 2""#);
}

#[test]
fn short_rows_are_padded_when_asked() {
    let file = "id,name,note\n1,ann,x\n2,bo\n";
    assert_refused(file, "", &["line 3", "--pad-rows"]);
    assert_eq!(rows(file, "--pad-rows"), r#"1|"ann"|"x" / 2|"bo"|NULL"#);
    let file = "id,name,note\n1\n2,bo,x\n";
    assert_refused(file, "", &["line 2", "--pad-rows"]);
    assert_eq!(rows(file, "--pad-rows"), r#"1|NULL|NULL / 2|"bo"|"x""#);
    assert_eq!(rows("a,b,\n1,x,\n2,y\n3\n", "--pad-rows"), r#"1|"x" / 2|"y" / 3|NULL"#);
    assert_refused("id,name\n1\n", &format!("{SCHEMA} --pad-rows"), &["does not allow NULL"]);
    assert_refused("id,name\n1\n2,a,b\n", "--pad-rows", &["line 3", "found 3"]);
}

#[test]
fn row_names_as_r_writes_them_are_explained() {
    let file = "\"w\",\"t\"\n\"1\",26.5,1\n\"2\",27.6,2\n";
    let pieces =
        ["every row has one field more than the header", " R ", "--no-header --skip-rows 1"];
    assert_refused(file, "", &pieces);
    assert_refused(file, "--schema w:f64,t:i64", &pieces);
    assert_eq!(rows(file, "--no-header --skip-rows 1"), r#""1"|26.5|1 / "2"|27.6|2"#);
    assert_refused("a,b\n1,x,y\n2,z\n", "", &["line 2", "--delimiter"]);
}

#[test]
fn broken_records_name_the_line_where_they_began() {
    assert_always_refused("id,name\n1,a\n2,\"b\n3,c\n", &["line 3", "never closes"]);
    assert_always_refused("id,name\n1,\"a\n2,\"b\"\n", &["line 2", "closed before the field ends"]);
    assert_always_refused("id,name\n1,\"a\" b\n", &["line 2", "closed before the field ends"]);
    assert_always_refused(
        "id,name\n1,a\n2,\"b\nb\",c\n",
        &["line 3", "expected 2 fields, found 3"],
    );
    assert_always_refused("id,name\n1,a\n2\n", &["line 3", "expected 2 fields, found 1"]);
}

#[test]
fn an_endless_record_stops_at_the_row_limit() {
    for (start, filler, cause) in
        [("1,\"", b'x', "64 MiB"), ("1,", b'x', "64 MiB"), ("1,", b',', "fields")]
    {
        let endless = Cursor::new(format!("id,name\n{start}")).chain(io::repeat(filler));
        assert_mentions(
            &open(Source::stream(endless), SCHEMA).and_then(drain).unwrap_err(),
            &["line 2", cause],
        );
    }
}

#[test]
fn no_bytes_are_an_error_and_a_header_alone_is_an_empty_table() {
    assert_always_refused("", &["empty"]);
    assert_always_refused("\u{feff} \n", &["empty"]);
    assert_eq!(rows("id,name", SCHEMA), "");
    let imported = import("id;name\n", "");
    assert_eq!(
        (imported.schema.to_string().as_str(), imported.rows.len()),
        ("id:text?,name:text?", 0)
    );
}

#[test]
fn rows_from_a_pipe_come_before_it_is_closed() {
    let (output, mut input) = io::pipe().unwrap();
    input.write_all(b"id,name\n1,a\n").unwrap();
    let mut reader = open(Source::stream(output), SCHEMA).unwrap();
    assert_eq!(reader.next_row().unwrap().unwrap()[..], [1i64.into(), "a".into()]);
    assert_eq!((reader.size(), reader.bytes_read()), (None, 12));
}

#[test]
fn a_path_is_read_twice_to_infer() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(CLEAN.as_bytes()).unwrap();
    let reader = open(Source::open(file.path()).unwrap(), "").unwrap();
    assert_eq!(reader.size(), Some(CLEAN.len() as u64));
    assert_eq!(drain(reader), Ok(import(CLEAN, SCHEMA)));
}

#[test]
fn bad_options_are_refused() {
    for option in [
        "--delimiter ab",
        "--delimiter é",
        "--skip-rows 3-2",
        "--encoding klingon",
        "--date-format DD/MM/YYYY",
    ] {
        assert_refused(CLEAN, option, &["invalid value", "expected"]);
    }
}
