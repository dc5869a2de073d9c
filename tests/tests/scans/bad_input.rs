//! A scan that makes no sense gets an error that says why.

use std::ops::Bound;

use forescan::{JoinKind, Record, Scan, Token};

use crate::{database, load};

#[track_caller]
fn assert_says<T>(outcome: forescan::Result<T>, words: &str) {
    let message = outcome.err().expect("an error").to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn mistakes_are_named() {
    let db = database();
    let rows: Vec<Record> = (0..10).map(|id| vec![id.into(), "x".into()]).collect();
    let table = load(&db, "t", "id:i32,name:text", &rows);
    let [by_id, by_name] =
        ["id", "name"].map(|column| table.index(column).on([column]).create().unwrap());
    let snapshot = db.snapshot();
    let scan = || snapshot.scan(&by_id);

    assert_says(scan().range("a"..).count(), r#"column "id""#);
    assert_says(scan().range(5..).range(..7).count(), "`ranges` once");
    assert_says(scan().prefix(5).prefix(7).count(), "`prefixes` once");
    assert_says(scan().filter(|_| true).select(["id"]).count(), "call `select` first");
    assert_says(scan().prefix(1.5).count(), "i32");
    assert_says(scan().prefix(1i64 << 40).count(), "out of range");
    assert_says(
        scan().prefix((1, 2)).count(),
        r#"too many values for the key of index "id", which is (id)"#,
    );
    assert_says(scan().prefix(1).range(1..).count(), "too many values");
    assert_says(scan().select(["nmae"]).count(), r#"no column "nmae"; there are "id", "name""#);
    assert_says(
        scan().within("nmae", "a"..).count(),
        r#"no column "nmae"; there are "id", "name""#,
    );
    assert_says(snapshot.scan(&table).prefix(1).count(), "needs a scan of an index");
    assert_says(scan().limit(1).cursor(), "no limit");
    assert_says(scan().cursor().unwrap().rescan("a"), r#"column "id""#);
    assert_says(
        scan().join(JoinKind::Inner, snapshot.scan(&by_name), ["id"]),
        r#"cannot join "id", which is i32, to "name""#,
    );
    assert_says(scan().merge_join(JoinKind::Inner, scan(), 2), "1 to 1 columns");
    assert_says(scan().for_each(|row| row.get::<&str>("id").map(drop)), "cannot be read as &str");

    // An iterator gives the error once, and then ends.
    assert!(matches!(&Vec::from_iter(scan().prefix("a").rows())[..], [Err(_)]));

    let token_of = |scan: Scan| {
        let mut rows = scan.rows();
        rows.next();
        rows.token().unwrap()
    };
    let token = token_of(scan());
    assert_says(snapshot.scan(&by_name).after(&token).count(), "from another index");
    let text = token.to_string();
    for at in 0..text.len() {
        let other = if &text[at..=at] == "0" { "1" } else { "0" };
        assert_says(
            format!("{}{other}{}", &text[..at], &text[at + 1..]).parse::<Token>(),
            "damaged",
        );
        assert_says(text[..at].parse::<Token>(), "damaged");
    }
    assert_says("é".parse::<Token>(), "damaged");
}

#[test]
fn a_reversed_or_empty_range_has_no_rows() {
    let db = database();
    let rows: Vec<Record> = (0..10).map(|id| vec![id.into()]).collect();
    let index = load(&db, "t", "id:i32", &rows).index("id").on(["id"]).create().unwrap();
    let scan = || db.snapshot().scan(&index);
    let (reversed, between) =
        ((Bound::Included(7), Bound::Included(3)), (Bound::Excluded(4), Bound::Excluded(5)));
    for scan in [
        scan().range(reversed),
        scan().range(between),
        scan().range(4..4),
        scan().prefixes([0; 0]),
        scan().limit(0),
    ] {
        assert_eq!(scan.count().unwrap(), 0);
    }
}

#[test]
fn mistakes_in_combining_and_splitting_are_named() {
    let db = database();
    let rows: Vec<Record> = (0..10).map(|id| vec![id.into()]).collect();
    let [table, other] = ["t", "u"].map(|name| load(&db, name, "id:i32", &rows));
    let [by_id, by_other] = [&table, &other].map(|it| it.index("id").on(["id"]).create().unwrap());
    let snapshot = db.snapshot();
    let scan = || snapshot.scan(&by_id);
    let part = || scan().split(2).unwrap().remove(1);

    assert_says(scan().not_equal("id", "a").count(), r#"column "id""#);
    assert_says(scan().is_null("idd").count(), r#"no column "idd""#);
    assert_says(scan().and(snapshot.scan(&by_other)).count(), "of one table");
    assert_says(scan().or(snapshot.scan(&table)).count(), "scans of indexes");
    assert_says(scan().or(scan().limit(1)).count(), "takes no filter, limit");
    assert_says(scan().or(scan().prefix("a")).count(), r#"column "id""#);
    assert_says(scan().or(scan()).prefix(1).count(), "not an unordered one");
    assert_says(scan().unordered().cursor(), "not an unordered one");
    let any_of = |count| (1..count).fold(scan(), |all, id| all.or(scan().prefix(id))).count();
    assert_eq!(any_of(256).unwrap(), 10);
    assert_says(any_of(100_000), "256");

    assert_says(scan().split(0), "no parts");
    assert_says(scan().split(4097), "4096");
    assert_says(scan().limit(1).split(2), "give those to its parts");
    assert_says(part().range(1..).count(), "before `split`");
    assert_says(part().unordered().count(), "before `split`");
    assert_says(scan().join(JoinKind::Inner, part(), ["id"]), "the join chooses the inner rows");

    let tx = db.begin().unwrap();
    let late = tx.scan(&by_id).unordered();
    assert_says(tx.scan(&by_id).or(scan()).count(), "from one snapshot");
    tx.commit().unwrap();
    assert!(matches!(late.split(2), Err(forescan::Error::Ended { .. })));
}
