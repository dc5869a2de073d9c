//! Bitmaps against plain sets, with so little memory that most become lossy.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;

const PAGES: u32 = 300;

fn tids() -> impl Strategy<Value = BTreeSet<Tid>> {
    let tid =
        (1..PAGES, 0..6u16).prop_map(|(page, slot)| Tid { page: PageNo(page), slot: SlotNo(slot) });
    proptest::collection::btree_set(tid, 0..400)
}

fn bitmap_of(tids: &BTreeSet<Tid>, memory: usize) -> Bitmap {
    let mut bitmap = Bitmap::new(memory);
    for &tid in tids.iter().rev().step_by(2).chain(tids) {
        bitmap.add(tid, Doubt::Visibility);
        assert!(bitmap.exact.len() <= bitmap.capacity && bitmap.lossy.len() <= bitmap.capacity / 4);
    }
    bitmap.sort();
    bitmap
}

/// What a scan would return, if `wanted` is what its recheck passes.
fn scanned(bitmap: &Bitmap, wanted: &BTreeSet<Tid>, direction: Direction) -> Vec<Tid> {
    let (mut tour, mut found) = (bitmap.tour(0..u32::MAX, direction), Vec::new());
    while let Some(visit) = tour.peek(bitmap) {
        let mut on_page: Vec<_> = match visit.is_lossy() {
            true => wanted.iter().copied().filter(|tid| tid.page == visit.page).collect(),
            false => (bitmap.members(&visit).iter())
                .filter(|member| member.doubt() != Doubt::Recheck || wanted.contains(&member.tid()))
                .map(|member| member.tid())
                .collect(),
        };
        if direction == Direction::Backward {
            on_page.reverse();
        }
        found.extend(on_page);
        tour.pass(&visit);
    }
    found
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn and_and_or_lose_no_tid_and_add_none(a in tids(), b in tids(), memory in [256..8000usize, 256..8000usize]) {
        let sides = || (bitmap_of(&a, memory[0]), bitmap_of(&b, memory[1]));
        for (bitmap, wanted) in [(sides().0.and(sides().1), &a & &b), (sides().0.or(sides().1), &a | &b)] {
            prop_assert!(scanned(&bitmap, &wanted, Direction::Forward).iter().eq(&wanted));
            prop_assert!(scanned(&bitmap, &wanted, Direction::Backward).iter().eq(wanted.iter().rev()));
        }
    }
}
