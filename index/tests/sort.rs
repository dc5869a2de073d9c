//! The external sort, against the standard library's.

use std::path::Path;

use forescan_aio::sim::SimDisk;
use forescan_index::{SortedEntries, Sorter};

#[test]
fn any_amount_of_memory_gives_the_same_order() {
    // In memory, one merge, and merges of merges.
    for (memory, spills) in [(64 << 20, false), (1 << 20, true), (80 << 10, true)] {
        let (sim, mut random) = (SimDisk::new(0), fastrand::Rng::with_seed(memory as u64));
        // Zeros and shared starts test the padding of short strings and the ties of long ones.
        let mut string = || -> Vec<u8> {
            let length = random.choice([0, 1, 15, 16, 17, 40, 2000]).unwrap();
            (0..random.usize(length / 2..=length)).map(|_| u8::from(random.u8(..10) == 0)).collect()
        };
        let mut strings: Vec<_> = (0..12_000).map(|_| string()).collect();
        let mut sorter = Sorter::new(&sim.disk(), Path::new("/"), memory);
        strings.iter().for_each(|string| sorter.push(string).unwrap());
        let mut sorted = sorter.finish().unwrap();

        strings.sort();
        assert!(
            std::iter::from_fn(|| sorted.next_entry().unwrap().map(<[u8]>::to_vec)).eq(strings)
        );
        assert_eq!((sim.stats().writes > 0, sim.files().len()), (spills, 0));
    }
}
