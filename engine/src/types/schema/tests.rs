//! Tests of the limits of a schema, and of its text form.

use super::*;

const AWKWARD: [&str; 10] =
    ["a b", " a", "a,b", "a:b", "a=?", "\"", "a\"\"b", "x desc", "NULL", "é\n"];

#[test]
fn a_schema_prints_in_canonical_form() {
    let schema: Schema =
        " id : I64 , unit price:decimal( 2 ) ? = 1.5,at:timestamp=2024-01-31 08:30,n:text?=NULL"
            .parse()
            .unwrap();
    assert_eq!(
        schema.to_string(),
        r#"id:i64,"unit price":decimal(2)?=1.50,at:timestamp="2024-01-31T08:30:00Z",n:text?"#
    );
    assert_eq!((schema.position("at"), schema.position("AT")), (Some(2), None));
}

#[test]
fn awkward_names_and_defaults_parse_back() {
    let columns = AWKWARD.map(|text| Column::new(text, Type::Text).with_default(text));
    let more = [
        Column::new("e", Type::Text).with_default(""),
        Column::new("f", Type::F64).with_default(f64::NAN),
    ];
    let schema = Schema::new(columns.into_iter().chain(more)).unwrap();
    assert_eq!(schema.to_string().parse(), Ok(schema));

    for name in AWKWARD {
        let key = vec![IndexColumn::asc(name), IndexColumn::desc(name)];
        assert_eq!(IndexColumn::parse_list(&format!("{},{}", key[0], key[1])), Ok(key));
    }
}

#[test]
fn a_default_takes_the_type_of_its_column() {
    let schema = Schema::new([Column::new("n", Type::U64).with_default(7)]).unwrap();
    assert_eq!(schema.columns()[0].default(), Some(&Value::U64(7)));
    let error = Schema::new([Column::new("n", Type::U64).with_default("7")]).unwrap_err();
    assert_eq!(error.to_string(), r#"column "n": the default "7" is not a valid u64: it is text"#);
}

#[test]
fn a_malformed_schema_names_its_fault() {
    for (text, fault) in [
        ("", "cannot be empty"),
        ("id", "expected a colon"),
        ("id:int", "the types are bool, i32"),
        ("id:i64,id:text", "two columns are named \"id\""),
        ("p:decimal(10,2)", "0 to 28"),
        ("p:decimal(29)", "0 to 28"),
        ("id:i64=x", "the default \"x\" is not a valid i64"),
        ("id:i64=NULL", "does not allow"),
        ("t:text=", "expected a default"),
        ("\"id:i64", "never closes"),
        ("id:i64?x", "expected a comma"),
    ] {
        let message = text.parse::<Schema>().unwrap_err().to_string();
        assert!(message.contains(fault), "{text}: {message}");
    }
}

#[test]
fn limits_are_exact() {
    let wide = |columns: usize| {
        Schema::new((0..columns).map(|i| Column::new(i.to_string(), Type::Bool))).is_ok()
    };
    assert_eq!([0, 1, 1000, 1001, usize::MAX].map(wide), [false, true, true, false, false]);
    assert_eq!(
        [0, 1, 255, 256].map(|bytes| check_name(&"n".repeat(bytes)).is_ok()),
        [false, true, true, false]
    );
    assert_eq!(
        [28, 29].map(|scale| Schema::new([Column::new("d", Type::Decimal(scale))]).is_ok()),
        [true, false]
    );
}

#[test]
fn only_a_last_word_is_a_direction() {
    let key = IndexColumn::parse_list("desc, first name ,last name  DESC,a asc").unwrap();
    assert_eq!(
        key,
        ["desc".into(), "first name".into(), IndexColumn::desc("last name"), "a".into()]
    );
    assert!(IndexColumn::parse_list("a,").is_err());
    assert!(IndexColumn::parse_list("\"a\" down").is_err());
}
