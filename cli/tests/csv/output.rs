//! The three formats, and CSV's way back in.

use forescan::{Column, Date, Decimal};

use super::random::{for_seeds, table};
use super::*;

fn sample() -> Vec<Vec<Value>> {
    vec![
        vec![1.into(), "plain".into(), 1.0.into()],
        vec![(-20).into(), "".into(), Value::Null],
        vec![300.into(), "漢\"\n\u{1b}".into(), f64::NAN.into()],
    ]
}

#[test]
fn csv_tells_null_from_empty_text() {
    let expected = "id,note,x\n1,plain,1.0\n-20,\"\",\n300,\"漢\"\"\n\u{1b}\",NaN\n";
    assert_eq!(print(Format::Csv, &["id", "note", "x"], &sample()), expected);
}

#[test]
fn csv_quotes_only_text_that_could_be_misread() {
    let rows = ["00501", "a b", " a", "12", "NA", "2024-01-31"].map(|text| vec![text.into()]);
    assert_eq!(
        print(Format::Csv, &["t"], &rows),
        "t\n00501\na b\n\" a\"\n\"12\"\n\"NA\"\n\"2024-01-31\"\n"
    );
}

#[test]
fn csv_marks_the_rows_that_would_pass_for_blank_lines() {
    let nulls = [vec![Value::Null; 2]];
    assert_eq!(print(Format::Csv, &["a", "b"], &nulls), "\"a\",b\n,\n");
    assert_eq!(print(Format::Csv, &["a", "b,c"], &nulls), "a,\"b,c\"\n\t,\n");
    let rows = [None, Some(1), None, None].map(|value| vec![value.into()]);
    assert_eq!(print(Format::Csv, &["a"], &rows), "a\n\n1\n\n\t\n");
}

#[test]
fn a_late_row_of_nulls_is_plain_too() {
    let mut rows = vec![vec![1i64.into(), "12".into()]; 50_000];
    rows.push(vec![Value::Null; 2]);
    let file = print(Format::Csv, &["a", "b"], &rows);
    assert!(file.ends_with("\n1,\"12\"\n,\n"));
    assert!(import(file, "").rows == rows);
}

#[test]
fn a_row_of_nulls_may_be_marked_by_crlf() {
    assert_eq!(rows("a,b\n1,x\n,\r\n2,y\n,\r\n", ""), r#"1|"x" / NULL|NULL / 2|"y" / NULL|NULL"#);
    assert_eq!(rows("a\n\n1\n\n\r\n", ""), "NULL / 1 / NULL / NULL");
    for header in ["a,b", "\"a\",\"b\"", "\"a a\",b"] {
        assert_eq!(rows(format!("{header}\n1,x\n,\n"), ""), r#"1|"x""#);
    }
}

#[test]
fn csv_imports_back_to_the_same_rows() {
    for_seeds(3000, |rng| {
        let (schema, rows) = table(rng);
        let names: Vec<_> = schema.columns().iter().map(Column::name).collect();
        let file = print(Format::Csv, &names, &rows);
        let options = Options { null: vec!["NA".into(), "NULL".into()], ..Options::default() };
        let reader = Reader::new(stream(&file), &options, schema.clone()).unwrap();
        let imported = drain(reader).expect(&file);
        assert_eq!((&imported.rows, imported.warnings.as_str()), (&rows, ""), "{file:?}");
        assert_eq!(print(Format::Csv, &names, &imported.rows), file);

        // With no schema, decimals may become floats, and text such as "1,5" or "2024-01-31" is
        // taken for a number or a date.
        let is_date = |text: &str| {
            let file = format!("v\n\"{text}\"\n").replace("01/02/2024", "2024-02-01");
            !text.trim().is_empty()
                && open(stream(file), "--schema v:timestamp").and_then(drain).is_ok()
        };
        let may_change = |value: &Value| match value {
            Value::Text(text) if is_date(text) => true,
            Value::Text(text) => text.contains(',') && text.contains(|c: char| c.is_ascii_digit()),
            _ => matches!(value, Value::Decimal(_)),
        };
        if !rows.iter().flatten().any(may_change) {
            let inferred = import(&file, "");
            let names: Vec<_> = inferred.schema.columns().iter().map(Column::name).collect();
            assert_eq!(print(Format::Csv, &names, &inferred.rows), file);
        }
    });
}

#[test]
fn spreadsheet_safe_csv_disarms_formulas_but_not_numbers() {
    let rows =
        ["=1+1", "+a", "-a,b", "@a", " =a", "a=b"].map(|text| vec![text.into(), (-1).into()]);
    let expected = "'=t,n\n'=1+1,-1\n'+a,-1\n\"'-a,b\",-1\n'@a,-1\n\"' =a\",-1\na=b,-1\n";
    assert_eq!(print(Format::SpreadsheetSafeCsv, &["=t", "n"], &rows), expected);
}

#[test]
fn no_delimiter_splits_off_a_formula() {
    for (text, expected) in [
        ("a;=1+1", "\"a;'=1+1\""),
        ("＝1+1", "'＝1+1"),
        ("a\t＠b, -c", "\"a\t'＠b,' -c\""),
        ("a\n+b", "\"a\n'+b\""),
        ("a;\"=b", "\"a;'\"\"=b\""),
        ("a;b=c", "\"a;b=c\""),
    ] {
        let file = print(Format::SpreadsheetSafeCsv, &["t"], &[vec![text.into()]]);
        assert_eq!(file, format!("t\n{expected}\n"));
    }
}

#[test]
fn jsonl_has_numbers_as_numbers() {
    let expected = r#"{"id":1,"a\"b":"plain","x":1.0}
{"id":-20,"a\"b":"","x":null}
{"id":300,"a\"b":"漢\"\n\u001b","x":"NaN"}
"#;
    assert_eq!(print(Format::Jsonl, &["id", "a\"b", "x"], &sample()), expected);
    let row = vec![
        Decimal::new(150, 2).into(),
        Date::constant(2024, 1, 31).into(),
        vec![255u8].into(),
        true.into(),
    ];
    let expected = r#"{"a":1.50,"b":"2024-01-31","c":"\\xff","d":true}"#;
    assert_eq!(print(Format::Jsonl, &["a", "b", "c", "d"], &[row]).trim_end(), expected);
}

#[test]
fn a_table_aligns_columns_and_escapes_control_characters() {
    let expected = r#" id  note\t          x
---  -----------  ----
  1  plain         1.0
-20               NULL
300  漢"\n\u{1b}   NaN
"#;
    assert_eq!(print(Format::Table, &["id", "note\t", "x"], &sample()), expected);
    assert_eq!(print(Format::Table, &["id"], &[]), "id\n--\n");
}

#[test]
fn a_long_table_streams_and_cuts_nothing() {
    let mut rows = vec![vec!["a".into(), "b".into()]; 5000];
    rows.push(vec!["wider".into(), "b".into()]);
    let table = print(Format::Table, &["x", "y"], &rows);
    assert!(table.ends_with("\na  b\nwider  b\n"));
    assert_eq!(table.lines().count(), 5003);
}
