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
    assert_eq!(print(Format::Csv, &["a", "b"], &[vec![Value::Null; 2]]), "a,b\n,\r\n");
    let rows = [None, Some(1), None, None].map(|value| vec![value.into()]);
    assert_eq!(print(Format::Csv, &["a"], &rows), "a\n\n1\n\n\r\n");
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

        // With no schema, decimals may become floats, and text such as "1,5" is taken for a number.
        let may_change = |value: &Value| match value {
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
