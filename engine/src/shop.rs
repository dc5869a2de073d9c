//! The small database that the documentation's examples start from.

/// Opens an example, with hidden lines that make `db`, `orders`, `by_id` and `by_customer`.
macro_rules! shop {
    () => {
        r#"```
# use forescan::*;
# #[derive(Row, Debug, PartialEq)]
# struct Order { id: u64, customer: u64, total: f64 }
# let folder = tempfile::tempdir().unwrap();
# let db = Database::create(folder.path().join("shop"))?;
# let mut loader = db.load::<Order>("orders")?;
# for id in 0..100 { loader.push(&Order { id, customer: id % 10, total: id as f64 })?; }
# let orders = loader.commit()?;
# let by_id = orders.index("by_id").on(["id"]).unique().create()?;
# let by_customer = orders.index("by_customer").on(["customer", "id"]).create()?;"#
    };
}
