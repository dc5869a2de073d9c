//! Mutated input never panics, and whatever is accepted is consistent. `FORESCAN_FUZZ_SECONDS` runs
//! each for longer.

use forescan::{Column, IndexColumn};

use super::random::{TYPES, for_seeds, mutate, table, text, value};
use super::*;

const FILES: [&str; 4] = [
    "id,name,at\n1,\"a \"\"b\"\"\nc\",2024-01-31T08:30:00.5+01:00\n2,,31 Jan 2024\n",
    "sep=;\r\nReport\r\n\r\nid;name;at;\r\n1.234,0;x;31.01.2024 8:30 PM;\r\n;;;\r\n",
    "id\n1\n\n1e3\n",
    "name|id\nNA|1,234\nTotal|2.0\n",
];

const OPTIONS: [&str; 10] = [
    "--quote none",
    "--pad-rows",
    "--null NA",
    "--no-trim",
    "--no-header",
    "--decimal-comma",
    "--skip-rows 1,3-3",
    "--date-format %d/%m/%Y",
    "--encoding shift_jis",
    "--schema id:decimal(2)?,name:text?,at:timestamp?",
];

#[test]
fn mutated_files_are_read_or_refused() {
    let mut accepted = 0;
    for_seeds(2000, |rng| {
        let original = rng.choice(FILES).unwrap();
        let file = mutate(rng, original);
        let arguments =
            OPTIONS.into_iter().filter(|_| rng.u8(..5) == 0).collect::<Vec<_>>().join(" ");
        let Ok(imported) = open(stream(&file), &arguments).and_then(drain) else { return };
        accepted += 1;
        for (column, value) in
            imported.rows.iter().flat_map(|row| imported.schema.columns().iter().zip(row))
        {
            match value {
                Value::Null => assert!(column.is_nullable()),
                _ => assert_eq!(&Value::parse(&value.to_string(), column.ty()).unwrap(), value),
            }
        }
        // A trickle may be refused for want of the look ahead that settles `1,234`, but is never
        // read differently.
        match open(Source::stream(Trickle(Cursor::new(file))), &arguments).and_then(drain) {
            Ok(trickled) => assert_eq!(trickled, imported),
            Err(error) => assert_mentions(&error, &["--decimal-comma"]),
        }
    });
    assert!(accepted > 200, "{accepted}");
}

#[test]
fn mutated_options_are_used_or_refused() {
    for_seeds(1000, |rng| {
        let (option, setting) = rng
            .choice([
                ("date-format", "%d/%m/%Y%H:%M%z"),
                ("skip-rows", "1,3-4,9-"),
                ("delimiter", ";"),
            ])
            .unwrap();
        let setting = String::from_utf8_lossy(&mutate(rng, setting)).into_owned();
        match open(stream("a,b\n1,01/02/202408:30+0100\n"), &format!("--{option}={setting}"))
            .and_then(drain)
        {
            Ok(imported) => assert!(imported.rows.len() <= 1),
            Err(error) => assert!(error.contains("--"), "{error}"),
        }
    });
}

#[test]
fn mutated_values_that_parse_print_and_parse_again() {
    for_seeds(20_000, |rng| {
        let ty = rng.choice(TYPES).unwrap();
        let original = value(rng, ty);
        assert_eq!(Value::parse(&original.to_string(), ty).as_ref(), Ok(&original));
        if let Ok(value) =
            Value::parse(&String::from_utf8_lossy(&mutate(rng, &original.to_string())), ty)
        {
            assert_eq!(Value::parse(&value.to_string(), ty), Ok(value));
        }
    });
}

#[test]
fn mutated_schemas_that_parse_print_and_parse_again() {
    for_seeds(5000, |rng| {
        let (plain, _) = table(rng);
        let with_default = |column: &Column| column.clone().with_default(value(rng, column.ty()));
        let original = Schema::new(plain.columns().iter().map(with_default)).unwrap();
        assert_eq!(original.to_string().parse().as_ref(), Ok(&original));
        if let Ok(schema) =
            String::from_utf8_lossy(&mutate(rng, &original.to_string())).parse::<Schema>()
        {
            assert_eq!(schema.to_string().parse(), Ok(schema));
        }

        let key = format!("{},b", IndexColumn::desc(text(rng)));
        if let Ok(key) = IndexColumn::parse_list(&String::from_utf8_lossy(&mutate(rng, &key))) {
            let printed = key.iter().map(IndexColumn::to_string).collect::<Vec<_>>().join(",");
            assert_eq!(IndexColumn::parse_list(&printed), Ok(key));
        }
    });
}
