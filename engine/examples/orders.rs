//! The life of an orders table: import it, page through it, update it under a reader, add a column,
//! back it up while it is written to, and serve it from tokio.
//!
//!     cargo run --example orders --features stream

use std::error::Error;
use std::path::Path;
use std::thread;

use forescan::{Database, Decimal, Index, Row, Timestamp, Token, asc, desc};
use futures_util::StreamExt;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ORDERS: u64 = 20_000;
const CUSTOMERS: u64 = 100;

#[derive(Row, Debug)]
struct Order {
    id: u64,
    customer: u64,
    placed: Timestamp,
    #[row(scale = 2)]
    total: Decimal,
}

/// The same struct, as next year's program has it.
#[derive(Row, Debug)]
struct LaterOrder {
    id: u64,
    customer: u64,
    placed: Timestamp,
    #[row(scale = 2)]
    total: Decimal,
    #[row(default = "EUR")]
    currency: String,
}

/// What a program does at every start: the first builds the indexes, and the rest find them.
fn indexes<R>(orders: &forescan::Table<R>) -> forescan::Result<[Index<R>; 2]> {
    // With `id` last no two keys are equal, so paging never skips or repeats an order.
    let key = [asc("customer"), desc("placed"), asc("id")];
    Ok([
        orders.index("by_id").on(["id"]).unique().create()?,
        orders.index("by_customer").on(key).include(["total"]).unique().create()?,
    ])
}

fn import(db: &Database) -> Result<()> {
    let mut loader = db.load::<Order>("orders")?;
    for id in 0..ORDERS {
        let placed = Timestamp::from_second(1_700_000_000 + 60 * id as i64)?;
        loader.push(&Order {
            id,
            customer: id % CUSTOMERS,
            placed,
            total: Decimal::new(950, 2),
        })?;
    }
    loader.commit()?;
    Ok(())
}

fn page_through(db: &Database, by_customer: &Index<Order>) -> Result<()> {
    let (mut ids, mut link_to_next) = (Vec::new(), None::<String>);
    loop {
        let mut scan = db.snapshot().scan(by_customer).prefix(42).limit(30);
        if let Some(text) = link_to_next {
            scan = scan.after(&text.parse::<Token>()?);
        }
        let mut page = scan.rows();
        for order in &mut page {
            ids.push(order?.id);
        }
        let Some(token) = page.token() else { break };
        link_to_next = Some(token.to_string());
    }
    assert!(ids.iter().copied().eq((0..ORDERS).rev().filter(|id| id % CUSTOMERS == 42)));
    println!("paged through {} orders of one customer, newest first", ids.len());
    Ok(())
}

fn update_under_a_reader(db: &Database, by_customer: &Index<Order>) -> Result<()> {
    let before = db.snapshot().scan(by_customer).prefix(7).rows();
    let changed = db.write(|tx| {
        tx.update_all(tx.scan(by_customer).prefix(7), |order| order.total -= Decimal::ONE)
    })?;
    let reader = thread::spawn(|| before.map(|order| Ok(order?.total)).sum());
    let old_sum: forescan::Result<Decimal> = reader.join().expect("the reader does not panic");

    let mut new_sum = Decimal::ZERO;
    db.snapshot().scan(by_customer).prefix(7).select(["total"]).for_each(|row| {
        new_sum += row.get::<Decimal>("total")?;
        Ok(())
    })?;
    assert_eq!(old_sum? - new_sum, changed.into());
    println!("discounted {changed} orders, unseen by an earlier reader");
    Ok(())
}

fn back_up_under_a_writer(db: &Database, by_id: &Index<LaterOrder>, copy: &Path) -> Result<()> {
    let convert = |id| {
        db.write(|tx| {
            tx.update(by_id, id, |order| order.currency = "USD".into())?;
            tx.update(by_id, id + 1000, |order| order.currency = "USD".into()).map(drop)
        })
    };
    thread::scope(|scope| {
        let writer = scope.spawn(|| (0..100).try_for_each(convert));
        db.backup(copy).and(writer.join().expect("the writer does not panic"))
    })?;

    let copy = Database::builder().read_only(true).open(copy)?;
    assert!(copy.check()?.problems.is_empty());
    let orders = copy.snapshot().scan(&copy.table::<LaterOrder>("orders")?).collect()?;
    let converted = orders.iter().filter(|order| order.currency == "USD").count();
    assert_eq!((orders.len() as u64, converted % 2), (ORDERS, 0));
    println!("backed up during writes: the copy has {} whole transactions", converted / 2);
    Ok(())
}

async fn serve(db: Database, [by_id, by_customer]: [Index<LaterOrder>; 2]) -> Result<()> {
    let mut orders = db.snapshot().scan(&by_customer).prefix(3).stream();
    // Whatever is not a stream blocks, so it belongs on one of the runtime's blocking threads.
    assert!(tokio::task::spawn_blocking(move || db.write(|tx| tx.delete(&by_id, 3))).await??);
    let mut count = 0;
    while let Some(order) = orders.next().await {
        assert_eq!(order?.customer, 3);
        count += 1;
    }
    assert_eq!(count, ORDERS / CUSTOMERS);
    println!("streamed {count} orders to tokio");
    Ok(())
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let db = Database::create(folder.path().join("shop"))?;
    import(&db)?;
    let [_, by_customer] = indexes(&db.table::<Order>("orders")?)?;
    page_through(&db, &by_customer)?;
    update_under_a_reader(&db, &by_customer)?;
    db.close()?;

    let db = Database::open(folder.path().join("shop"))?;
    let [by_id, by_customer] = indexes(&db.upgrade_table::<LaterOrder>("orders")?)?;
    assert_eq!(db.snapshot().get(&by_id, 5)?.expect("it was imported").currency, "EUR");
    println!("added a column");
    back_up_under_a_writer(&db, &by_id, &folder.path().join("backup"))?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    runtime.block_on(serve(db.clone(), [by_id, by_customer]))?;
    Ok(db.close()?)
}
