//! Derived rows, and how they are checked against what is stored.

use forescan::{
    Database, Decimal, Error, Field, Row, Schema, Timestamp, TypedRow, Value, asc, desc,
};
use forescan_tests::{FOLDER, assert_sound, builder};

use crate::{Item, assert_refused, item, load_items, simulated};

#[derive(Row, Clone, Debug, PartialEq)]
struct Order {
    id: u64,
    customer: u64,
    placed: Timestamp,
    total: f64,
    note: Option<String>,
}

fn order(id: u64) -> Order {
    let placed = Timestamp::from_second(id as i64).unwrap();
    Order { id, customer: id % 10, placed, total: id as f64, note: None }
}

fn ids(orders: impl Iterator<Item = forescan::Result<Order>>) -> Vec<u64> {
    orders.map(|order| order.unwrap().id).collect()
}

#[test]
fn a_typed_table_serves_every_kind_of_read() -> forescan::Result<()> {
    let (_sim, db) = simulated();
    let orders = db.table::<Order>("orders")?;
    let by_id = orders.index("by_id").on(["id"]).unique().create()?;
    let by_customer = orders.index("by_customer").on([asc("customer"), desc("placed")]);
    let by_customer = by_customer.include(["total"]).create()?;
    db.write(|tx| {
        (0..40).try_for_each(|id| tx.insert(&orders, &order(id)))?;
        tx.update(&by_id, 7, |order| order.note = Some("gift".into()))
    })?;

    let snapshot = db.snapshot();
    assert_eq!(
        ids(snapshot.scan(&by_customer).range(8..200).rows()),
        [38, 28, 18, 8, 39, 29, 19, 9]
    );
    let (wanted, gift) = (vec![9u64, 99, 7], Order { note: Some("gift".into()), ..order(7) });
    assert_eq!(snapshot.get_many(&by_id, &wanted)?, [Some(order(9)), None, Some(gift)]);
    let latest = snapshot.scan(&by_customer).prefixes(&wanted).limit_each(2).rows();
    assert_eq!(ids(latest), [37, 27, 39, 29]);

    let mut first = snapshot.scan(&by_customer).prefix(4).limit(3).rows();
    assert_eq!(ids(&mut first), [34, 24, 14]);
    let token = first.token().unwrap().to_string().parse()?;
    assert_eq!(ids(snapshot.scan(&by_customer).prefix(4).after(&token).limit(3).rows()), [4]);

    let mut sum = 0.0;
    let totals = snapshot.scan(&by_customer).select(["total"]);
    totals.for_each(|row| row.get::<f64>("total").map(|total| sum += total))?;
    assert_eq!(sum, 780.0);
    assert_sound(&db);
    Ok(())
}

#[test]
fn attributes_and_wrappers_shape_the_schema() {
    #[derive(Field, Clone, Copy, Debug, PartialEq)]
    struct Id(u64);
    #[derive(Field, Debug, Default, PartialEq)]
    struct Euros(#[row(scale = 2)] Decimal);
    #[derive(Row, Debug, PartialEq)]
    struct Line {
        id: Id,
        #[row(rename = "unit price", default)]
        price: Euros,
        #[row(scale = 3, default = 1)]
        weight: Option<Decimal>,
        #[row(default = "new")]
        r#type: String,
        row: Option<Id>,
    }
    let expected =
        r#"id:u64,"unit price":decimal(2)=0.00,weight:decimal(3)?=1.000,type:text=new,row:u64?"#;
    assert_eq!(Schema::new(Line::columns()).unwrap().to_string(), expected);

    let (_sim, db) = simulated();
    let lines = db.table::<Line>("lines").unwrap();
    let by_id = lines.index("by_id").on(["id"]).create().unwrap();
    let line =
        |price| Line { id: Id(1), price, weight: None, r#type: "old".into(), row: Some(Id(2)) };
    db.write(|tx| tx.insert(&lines, &line(Euros(Decimal::new(15, 1))))).unwrap();
    assert_eq!(db.snapshot().get(&by_id, Id(1)).unwrap(), Some(line(Euros(Decimal::new(150, 2)))));
    let too_fine = line(Euros(Decimal::new(1, 3)));
    assert_refused(db.write(|tx| tx.insert(&lines, &too_fine)), "too many decimal places");
}

#[test]
fn a_mismatch_names_each_difference() {
    let (_sim, db) = simulated();
    db.create_table("orders", "id:i64,customer:u64?,total:f64,paid:bool".parse().unwrap()).unwrap();
    let Err(Error::Mismatch { name, differences, .. }) = db.table::<Order>("orders") else {
        panic!("the table was accepted");
    };
    assert_eq!(name, "orders");
    assert_eq!(
        differences,
        [
            r#"column "id" is stored as i64, not u64"#,
            r#"column "customer" is stored as u64?, not u64"#,
            r#"column "placed" is not stored (to be added, it needs a default or to allow NULL)"#,
            r#"column "note" is not stored (upgrade_table adds it)"#,
            r#"the stored column "paid" has no field"#,
        ]
    );
}

#[test]
fn fields_are_matched_by_name_and_share_rows_with_untyped_handles() {
    let (_sim, db) = simulated();
    let untyped = db.create_table("items", "name:text,id:u64".parse().unwrap()).unwrap();
    let items = db.table::<Item>("items").unwrap();
    let record = |id| vec![Value::from(item(id).name), id.into()];
    db.write(|tx| tx.insert(&items, &item(1)).and_then(|()| tx.insert(&untyped, &record(2))))
        .unwrap();
    assert_eq!(db.snapshot().scan(&items).collect().unwrap(), [item(1), item(2)]);
    assert_eq!(db.snapshot().scan(&untyped).collect().unwrap(), [record(1), record(2)]);
}

#[test]
fn a_scan_can_select_the_columns_of_a_smaller_row() {
    #[derive(Row, Debug, PartialEq)]
    struct Owner {
        id: u64,
        customer: u64,
    }
    let (_sim, db) = simulated();
    let orders = db.table::<Order>("orders").unwrap();
    db.write(|tx| tx.insert(&orders, &order(12))).unwrap();
    let owners = db.snapshot().scan(&orders).select_as::<Owner>().collect().unwrap();
    assert_eq!(owners, [Owner { id: 12, customer: 2 }]);
    assert_refused(
        db.snapshot().scan(&orders).select_as::<Item>().collect(),
        r#"no column "name""#,
    );
}

#[test]
fn a_stored_value_that_its_field_cannot_hold_is_an_error() {
    #[derive(Row, Debug)]
    struct Small {
        size: u8,
    }
    let (_sim, db) = simulated();
    let sizes = db.table::<Small>("sizes").unwrap();
    db.write(|tx| tx.insert(&sizes.untyped(), &vec![256.into()])).unwrap();
    assert_refused(db.snapshot().scan(&sizes).collect(), "cannot be read as u8");
}

#[test]
fn start_up_code_can_run_again_and_notices_a_changed_index() {
    let (sim, db) = simulated();
    let (stale, _) = load_items(&db, 10);
    db.close().unwrap();
    let db: Database = builder(&sim).create(FOLDER).unwrap();
    let items = db.table::<Item>("items").unwrap();
    let by_id = items.index("by_id").on(["id"]).unique().create().unwrap();
    assert_eq!(db.snapshot().get(&by_id, 3).unwrap(), Some(item(3)));
    assert_refused(
        items.index("by_id").on(["name"]).create(),
        "it is unique on (id), not on (name)",
    );
    assert_refused(db.snapshot().scan(&stale).count(), "from before it was reopened");
}

#[test]
fn a_lent_row_becomes_only_the_type_whose_columns_it_has() -> forescan::Result<()> {
    #[derive(Row, Debug, PartialEq)]
    struct Swapped {
        customer: u64,
        id: u64,
    }
    let (_sim, db) = simulated();
    let orders = db.table::<Order>("orders")?;
    db.write(|tx| tx.insert(&orders, &order(17)))?;
    let scan = || db.snapshot().scan(&orders);
    assert_eq!(scan().rows().next_ref()?.unwrap().to_row::<Order>()?, order(17));
    assert_refused(scan().rows().next_ref()?.unwrap().to_row::<Swapped>(), "use `select_as`");
    let swapped = scan().select_as::<Swapped>().rows().next_ref()?.unwrap().to_row::<Swapped>()?;
    assert_eq!(swapped, Swapped { customer: 7, id: 17 });
    Ok(())
}

#[test]
fn rows_end_at_a_value_that_their_type_cannot_hold() -> forescan::Result<()> {
    #[derive(Row, Debug)]
    struct Small {
        number: u8,
    }
    let (_sim, db) = simulated();
    let table = db.create_table("numbers", "number:i32".parse()?)?;
    db.write(|tx| [1, 300, 2].into_iter().try_for_each(|n| tx.insert(&table, &vec![n.into()])))?;
    let rows = db.snapshot().scan(&table.typed::<Small>()?).rows();
    assert_eq!(rows.map(|row| row.is_ok()).collect::<Vec<_>>(), [true, false]);
    Ok(())
}
