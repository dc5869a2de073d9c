//! The simulator must lose all that a real disk may lose, and nothing else.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::thread;

use forescan_aio::sim::{Damage, Fault, FaultKind, Operation, PowerLoss, SimDisk};
use forescan_aio::{Content, File, LockMode, Mode};

const SECTOR: usize = 512;

fn path() -> &'static Path {
    Path::new("/file")
}

/// A disk with one durable file, whose sectors are filled with these bytes.
fn disk_with(sectors: &[u8]) -> (SimDisk, File) {
    let sim = SimDisk::new(0);
    let bytes: Vec<_> = sectors.iter().flat_map(|&byte| [byte; SECTOR]).collect();
    sim.disk().replace(path(), &bytes).unwrap();
    let file = open(&sim);
    (sim, file)
}

fn open(sim: &SimDisk) -> File {
    sim.disk().open_file(path(), Mode::ReadWrite, Content::Bytes).unwrap()
}

fn write(file: &File, sector: usize, count: usize, byte: u8) -> forescan_aio::Result<()> {
    file.write_all_at(&vec![byte; count * SECTOR], (sector * SECTOR) as u64)
}

/// The byte that fills each sector, or 255 for junk.
fn sectors(sim: &SimDisk) -> Vec<u8> {
    let fill = |sector: &[u8]| if sector.iter().all(|&b| b == sector[0]) { sector[0] } else { 255 };
    sim.contents(path()).unwrap().chunks(SECTOR).map(fill).collect()
}

/// Everything that a power loss in this mode can leave.
fn outcomes<T: Ord>(sim: &SimDisk, mode: PowerLoss, look: impl Fn(&SimDisk) -> T) -> Vec<T> {
    let outcome = |seed| {
        let copy = sim.fork(seed);
        copy.power_loss(mode);
        look(&copy)
    };
    (0..500).map(outcome).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn each_unsynced_sector_holds_any_of_its_versions() {
    let (sim, file) = disk_with(&[1, 1, 1]);
    write(&file, 0, 2, 2).unwrap();
    write(&file, 1, 1, 3).unwrap();
    assert_eq!(outcomes(&sim, PowerLoss::AllLost, sectors), [[1, 1, 1]]);
    assert_eq!(outcomes(&sim, PowerLoss::AllKept, sectors), [[2, 3, 1]]);
    assert_eq!(outcomes(&sim, PowerLoss::OnlyLastKept, sectors), [[1, 3, 1]]);
    let all = [[1, 1, 1], [1, 2, 1], [1, 3, 1], [2, 1, 1], [2, 2, 1], [2, 3, 1]];
    assert_eq!(outcomes(&sim, PowerLoss::Random, sectors), all);
    file.sync().unwrap();
    assert_eq!(outcomes(&sim, PowerLoss::Random, sectors), [[2, 3, 1]]);
}

#[test]
fn growth_persists_apart_from_its_data() {
    let (sim, file) = disk_with(&[1]);
    write(&file, 1, 1, 2).unwrap();
    let expected: [&[u8]; _] = [&[1], &[1, 0], &[1, 2], &[1, 255]];
    assert_eq!(outcomes(&sim, PowerLoss::Random, sectors), expected);
}

#[test]
fn a_name_is_durable_only_once_its_folder_is_synced() {
    let (sim, _) = disk_with(&[1]);
    let disk = sim.disk();
    let names = |sim: &SimDisk| sim.disk().list(Path::new("/")).unwrap().join(" ");
    disk.open_file(Path::new("/new"), Mode::CreateNew, Content::Bytes).unwrap().sync().unwrap();
    let file = disk.open_file(path(), Mode::ReadOnly, Content::Bytes).unwrap();
    file.rename(Path::new("/moved")).unwrap();
    let all = ["file", "file new", "moved", "moved new"];
    assert_eq!(outcomes(&sim, PowerLoss::Random, names), all);
    disk.sync_dir(Path::new("/")).unwrap();
    disk.remove(Path::new("/new")).unwrap();
    assert_eq!(outcomes(&sim, PowerLoss::Random, names), ["moved", "moved new"]);
}

#[test]
fn a_dead_process_changes_nothing_and_its_writes_stay_in_doubt() {
    let (sim, file) = disk_with(&[1]);
    let disk = sim.disk();
    let _lock = disk.lock(Path::new("/"), LockMode::Exclusive).unwrap().unwrap();
    write(&file, 0, 1, 2).unwrap();
    sim.kill();
    assert!(write(&file, 0, 1, 3).is_err() && file.sync().is_err() && disk.remove(path()).is_err());
    assert!(sim.disk().lock(Path::new("/"), LockMode::Exclusive).unwrap().is_some());
    assert_eq!(sectors(&sim), [2]);
    assert_eq!(outcomes(&sim, PowerLoss::Random, sectors), [[1], [2]]);
}

#[test]
fn after_a_failed_sync_only_writing_again_makes_data_durable() {
    let (start, file) = disk_with(&[1, 1]);
    write(&file, 0, 2, 2).unwrap();
    let mut durable = BTreeSet::new();
    for seed in 0..100 {
        let sim = start.fork(seed);
        let file = open(&sim);
        sim.inject(Fault::io_error());
        assert!(file.sync().is_err());
        file.sync().unwrap();
        assert_eq!(sectors(&sim), [2, 2]);
        let copy = sim.fork(0);
        copy.power_loss(PowerLoss::AllKept);
        durable.insert(sectors(&copy));

        write(&file, 0, 2, 2).and_then(|()| file.sync()).unwrap();
        sim.power_loss(PowerLoss::AllLost);
        assert_eq!(sectors(&sim), [2, 2]);
    }
    assert_eq!(Vec::from_iter(durable), [[1, 1], [1, 2], [2, 1], [2, 2]]);
}

#[test]
fn a_folder_whose_sync_failed_needs_a_new_process_to_sync_it() {
    let (sim, _) = disk_with(&[1]);
    let disk = sim.disk();
    let count = |sim: &SimDisk| sim.files().len();
    disk.remove(path()).unwrap();
    sim.inject(Fault::no_space().only(&[Operation::SyncDir]));
    assert!(disk.sync_dir(Path::new("/")).is_err());
    disk.sync_dir(Path::new("/")).unwrap();
    assert_eq!(outcomes(&sim, PowerLoss::Random, count), [0, 1]);
    sim.kill();
    sim.disk().sync_dir(Path::new("/")).unwrap();
    assert_eq!(outcomes(&sim, PowerLoss::Random, count), [0]);
}

#[test]
fn a_sync_covers_only_what_came_before_it() {
    let (sim, file) = disk_with(&[1, 1]);
    write(&file, 0, 1, 2).unwrap();
    let hold = sim.hold_syncs("file");
    thread::scope(|scope| {
        scope.spawn(|| file.sync().unwrap());
        hold.wait_for_blocked(1);
        sim.disk().sync_dir(Path::new("/")).unwrap();
        write(&file, 1, 1, 3).unwrap();
        hold.release();
    });
    assert_eq!(outcomes(&sim, PowerLoss::Random, sectors), [[2, 1], [2, 3]]);
}

#[test]
fn a_fault_strikes_where_it_is_told_to() {
    let (sim, file) = disk_with(&[1]);
    let try_four = || [0; 4].map(|_| file.size().and_then(|_| write(&file, 0, 1, 2)).is_ok());
    let full = Fault::no_space().only(&[Operation::Write]).after(1);
    sim.inject(full.clone());
    sim.inject(Fault::crash().on_path("elsewhere"));
    let (points, changes) = (sim.io_points(), sim.io_points_of(Operation::CHANGES));
    assert_eq!(try_four(), [true, false, true, true]);
    assert_eq!((sim.io_points() - points, sim.io_points_of(Operation::CHANGES) - changes), (8, 4));

    sim.inject(full.for_good());
    assert_eq!(try_four(), [true, false, false, false]);
    assert_eq!(write(&file, 0, 1, 2).unwrap_err().kind(), ErrorKind::StorageFull);
    sim.heal();
    assert_eq!((try_four(), sim.fired()[FaultKind::NoSpace]), ([true; 4], 5));
}

#[test]
fn a_failed_write_leaves_a_prefix_chosen_by_the_seed() {
    let (start, _) = disk_with(&[]);
    let length = |seed| {
        let sim = start.fork(seed);
        sim.inject(Fault::io_error().only(&[Operation::Write]));
        assert!(open(&sim).write_all_at(b"abc", 0).is_err());
        let contents = sim.contents(path()).unwrap();
        assert!(b"abc".starts_with(&contents));
        contents.len()
    };
    let lengths: Vec<_> = (0..50).map(length).collect();
    assert!(lengths.iter().copied().eq((0..50).map(length)));
    assert_eq!(BTreeSet::from_iter(lengths), [0, 1, 2, 3].into());
}

#[test]
fn replace_needs_both_of_its_syncs() {
    let replace = |sim: &SimDisk| sim.disk().replace(path(), &[2; SECTOR]).unwrap();
    let (start, _) = disk_with(&[1]);
    let rehearsal = start.fork(0);
    replace(&rehearsal);
    assert_eq!(outcomes(&rehearsal, PowerLoss::Random, sectors), [[2]]);
    assert_eq!(rehearsal.sync_sites().len(), 2);
    for site in rehearsal.sync_sites() {
        assert_eq!(site.caller.file(), file!());
        let sim = start.fork(0);
        sim.skip_syncs_at(site);
        replace(&sim);
        assert_ne!(outcomes(&sim, PowerLoss::AllLost, sectors), [[2]], "{site}");
    }
}

#[test]
fn damage_is_durable_and_spares_other_copies() {
    let (start, _) = disk_with(&[1, 2, 3]);
    let damaged = |damage| {
        let sim = start.fork(0);
        sim.damage(path(), damage).unwrap();
        sim.power_loss(PowerLoss::AllLost);
        sim
    };
    assert_eq!(sectors(&damaged(Damage::FlipBits { offset: 600, mask: 4 })), [1, 255, 3]);
    assert_eq!(sectors(&damaged(Damage::Zero(512..9999))), [1, 0, 0]);
    assert_eq!(sectors(&damaged(Damage::Copy { from: 0..512, to: 1024 })), [1, 2, 1]);
    assert_eq!(sectors(&damaged(Damage::Overwrite { offset: 0, bytes: vec![9; 512] })), [9, 2, 3]);
    assert_eq!(sectors(&damaged(Damage::Truncate(512))), [1]);
    assert_eq!(damaged(Damage::Remove).stats().bytes_stored, 0);
    assert_eq!((sectors(&start), start.stats().bytes_stored), (vec![1, 2, 3], 1536));
}
