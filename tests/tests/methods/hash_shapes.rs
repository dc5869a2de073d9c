//! How a hash index grows and shrinks, and what that costs in pages.

use forescan_bufmgr::{PageNo, pause};
use forescan_tests::pins_for;

use crate::rig::{HASH, Rig};

fn kind_of_root(rig: &Rig) -> String {
    let pins = rig.pins();
    let root = pins.pin(rig.index.file(), PageNo(1)).unwrap();
    rig.index.describe(&root.read(), PageNo(1), &|_| String::new()).unwrap().0
}

#[test]
fn it_grows_a_page_at_a_time_and_shrinks_to_one_bucket() {
    let rig = Rig::new(HASH, 256, []);
    assert_eq!((rig.pages(), kind_of_root(&rig)), (2, "bucket".into()));
    for row in 0..30_000 {
        let (pages, log) = (rig.pages(), rig.pool.log().unwrap().end());
        rig.insert(row, row);
        assert!(rig.pages() <= pages + 2 && rig.pool.log().unwrap().end().0 < log.0 + 32_000);
    }
    assert_eq!((rig.pages(), kind_of_root(&rig)), (66, "directory, on level 1".into()));
    assert_eq!(pins_for(|| rig.find(5)), 2);
    rig.bulk_delete(|row| row >= 100);
    assert_eq!(kind_of_root(&rig), "bucket");
    rig.check();
}

#[test]
fn a_full_directory_splits_under_a_new_one() {
    let rig = Rig::new(HASH, 2048, 0..500_000);
    assert_eq!(kind_of_root(&rig), "directory, on level 1");
    (500_000..560_000).for_each(|row| _ = rig.insert(row, row));
    assert_eq!(kind_of_root(&rig), "directory, on level 2");
    assert_eq!(pins_for(|| rig.find(5)), 3);
    rig.check();
    rig.bulk_delete(|row| row >= 100_000);
    assert_eq!(kind_of_root(&rig), "directory, on level 1");
    rig.check();
}

#[test]
fn a_million_duplicates_are_cheap_to_add_to_and_cost_other_keys_nothing() {
    const MANY: u32 = 1_200_000;
    let others = (1..=2000).map(|key| (key, 2 * MANY + key));
    let rig = Rig::of(HASH, 2048, (0..MANY).map(|n| (0, 2 * n)).chain(others));
    assert!(rig.pages() < 900, "each takes 6 bytes");
    rig.check();
    assert_eq!((1..=2000).map(|key| pins_for(|| rig.find(key))).max(), Some(2));

    // These go all over the posting tree, and split its leaves and an inner page.
    let rows = (0..4000).map(|n| 2 * (n * 7919 % MANY) + 1);
    let pins = pins_for(|| rows.for_each(|row| _ = rig.insert(0, row)));
    assert!(pins < 4000 * 9, "{pins}");
    assert_eq!(rig.find(0), rig.expected(0));
    rig.bulk_delete(|row| row < 2 * MANY && row % 5000 > 0);
    rig.check();
}

#[test]
fn duplicates_that_arrive_in_order_fill_their_pages_and_return_to_their_bucket() {
    let rig = Rig::new(HASH, 64, []);
    (0..20_000).for_each(|row| _ = rig.insert(0, row));
    assert_eq!(rig.pages(), 3 + 20_000u32.div_ceil(1356));
    rig.bulk_delete(|row| row % 1000 > 0);
    assert_eq!((pins_for(|| rig.find(0)), rig.find(0).len()), (1, 20));
    rig.check();
}

#[test]
fn an_insert_notices_a_split_between_its_two_latches() {
    for key in 1000..1008 {
        let rig = Rig::new(HASH, 64, 0..900);
        let other = rig.clone();
        let split = move || (2000..4000).for_each(|row| _ = other.insert(row, row));
        pause::once_at("hash insert: between latches", split);
        rig.insert(key, key);
        assert_eq!(rig.find(3999), [3999]);
        rig.check();
    }
}
