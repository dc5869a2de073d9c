//! Real and simulated disks must answer alike, or the simulator proves nothing.

use std::io::ErrorKind;

use forescan_aio::{Buffer, Content, LockMode, Mode, cpu_prefetch};

use crate::rig::{PAGE, PAGES, Rig, buffer, page};

#[test]
fn buffers_are_zeroed_aligned_consecutive_and_outlive_each_other() {
    let mut buffers = Buffer::allocate(512, PAGE).unwrap();
    let base = buffers[0].as_ptr().addr();
    assert_eq!(base % (2 << 20), 0);
    for (index, buffer) in buffers.iter_mut().enumerate() {
        assert_eq!((buffer.as_ptr().addr(), buffer.len()), (base + index * PAGE, PAGE));
        assert!(buffer.iter().all(|&byte| byte == 0));
        buffer.fill(index as u8);
    }
    let last = buffers.pop().unwrap();
    drop(buffers);
    cpu_prefetch(0);
    assert_eq!(*last, [255; PAGE]);
    assert!(Buffer::default().is_empty());
    assert!(Buffer::allocate(0, PAGE).unwrap().is_empty());
    assert!(Buffer::allocate(usize::MAX / 2, PAGE).is_err());
}

#[test]
fn names_are_created_listed_renamed_and_removed() {
    for Rig { disk, dir, .. } in Rig::all().collect::<Vec<_>>().iter() {
        let dir = dir.join("folder");
        disk.create_dir(&dir).unwrap();
        assert_eq!(disk.create_dir(&dir).unwrap_err().kind(), ErrorKind::AlreadyExists);
        assert_eq!(disk.create_dir(&dir.join("x/y")).unwrap_err().kind(), ErrorKind::NotFound);

        disk.open_file(&dir.join("b.1.new"), Mode::CreateNew, Content::Bytes).unwrap();
        disk.replace(&dir.join("b.1"), b"the first").unwrap();
        disk.replace(&dir.join("b.1"), b"second").unwrap();
        disk.replace(&dir.join("a"), b"").unwrap();
        assert_eq!(disk.list(&dir).unwrap(), ["a", "b.1"]);
        let again = disk.open_file(&dir.join("a"), Mode::CreateNew, Content::Bytes);
        assert_eq!(again.unwrap_err().kind(), ErrorKind::AlreadyExists);

        let file = disk.open_file(&dir.join("b.1"), Mode::ReadOnly, Content::Bytes).unwrap();
        file.rename(&dir.join("a")).unwrap();
        assert_eq!(disk.read(&dir.join("a")).unwrap(), b"second");
        assert_eq!(disk.remove(&dir).unwrap_err().kind(), ErrorKind::DirectoryNotEmpty);
        disk.remove(&dir.join("a")).unwrap();
        disk.remove(&dir).unwrap();
        let message = disk.read(&dir).unwrap_err().to_string();
        assert!(message.starts_with(&format!("cannot open {}: No such file", dir.display())));
    }
}

#[test]
fn an_open_file_outlives_its_name() {
    for rig in Rig::all() {
        rig.disk.remove(rig.file.path()).unwrap();
        rig.disk.sync_dir(&rig.dir).unwrap();
        let mut bytes = buffer(PAGE);
        rig.file.read_exact_at(&mut bytes, 3 * PAGE as u64).unwrap();
        assert!(*bytes == page(3));
        let past_the_end = rig.file.read_exact_at(&mut bytes, PAGES * PAGE as u64);
        assert_eq!(past_the_end.unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }
}

#[test]
fn new_space_holds_zeros_even_where_there_was_data() {
    for rig in Rig::all() {
        let file = rig.disk.spill_file(&rig.dir).unwrap();
        assert_eq!(rig.disk.list(&rig.dir).unwrap(), ["pages"]);
        file.write_all_at(&[7; 9000], 2).unwrap();
        file.start_writeback(0, 9000);
        file.set_size(4).unwrap();
        file.set_size(5000).unwrap();
        file.write_all_at(&[9], 6000).unwrap();
        let mut bytes = vec![1; file.size().unwrap() as usize];
        file.read_exact_at(&mut bytes, 0).unwrap();
        assert_eq!(bytes, [&[0, 0, 7, 7][..], &[0; 5996], &[9]].concat());
    }
}

#[test]
fn a_read_only_file_refuses_changes() {
    for rig in Rig::all() {
        let file = rig.disk.open_file(rig.file.path(), Mode::ReadOnly, Content::Bytes).unwrap();
        assert!(file.write_all_at(b"x", 0).is_err());
        assert!(file.set_size(0).is_err());
        assert_eq!(file.size().unwrap(), PAGES * PAGE as u64);
    }
}

#[test]
fn only_shared_locks_coexist() {
    for rig in Rig::all() {
        let lock = |mode| rig.disk.lock(&rig.dir, mode).unwrap();
        let readers = [lock(LockMode::Shared).unwrap(), lock(LockMode::Shared).unwrap()];
        assert!(lock(LockMode::Exclusive).is_none());
        drop(readers);
        let _writer = lock(LockMode::Exclusive).unwrap();
        assert!(lock(LockMode::Shared).is_none() && lock(LockMode::Exclusive).is_none());
        assert_eq!(rig.disk.list(&rig.dir).unwrap(), ["pages"]);
    }
}
