//! Random rows of random columns come out of a packed page as they went in.

use fastrand::Rng;

use super::*;
use crate::packing::Packing;
use crate::{Datum, Kind, StoredColumn, Vector, Xid};

const KINDS: [Kind; 8] = {
    use Kind::*;
    [Bool, I32, I64, U64, F64, I128, Text, Bytes]
};

/// A value within `2^bits` of `centre`, often at the very edge.
fn value(kind: Kind, centre: i128, bits: u32, random: &mut Rng) -> Datum<'static> {
    // Any ASCII will do.
    const TEXT: &str = include_str!("tests.rs");
    let most = (1i128 << bits) - 1;
    let steps = [0, most, random.i128(0..=most), -random.i128(0..=most)];
    let number = centre.wrapping_add(random.choice(steps).unwrap());
    let text = &TEXT[random.usize(..9)..][..random.usize(..=3 * bits as usize)];
    match kind {
        Kind::Bool => Datum::Word(number as u64 % 2),
        Kind::I32 => Datum::Word(number as i32 as u64),
        Kind::I64 | Kind::U64 | Kind::F64 => Datum::Word(number as u64),
        Kind::I128 => Datum::Wide(number),
        Kind::Text => Datum::Text(text),
        Kind::Bytes => Datum::Bytes(text.as_bytes()),
    }
}

fn encoded(layout: &Layout, values: &[Datum<'_>]) -> Vec<u8> {
    let mut row = Vec::new();
    layout.encode(values, &mut row);
    row
}

fn pack(packer: &mut Packer, layout: &Layout, row: StoredRow<'_>) -> bool {
    packer.pack(layout, row, tag::VERSION, Mark::Live, slotted::CAPACITY)
}

fn finished(packer: &mut Packer, layout: &Layout) -> Page {
    let (size, mut page) = (packer.size(), [0; PAGE_SIZE]);
    packer.finish(layout, &mut page);
    assert_eq!(slotted::free_space(&page), slotted::CAPACITY - size);
    page
}

fn rows_of(page: &Page) -> Vec<StoredRow<'_>> {
    let page = HeapPage::parse(page).unwrap();
    page.check_layout().unwrap();
    page.slots().map(|(slot, _)| page.version(slot).unwrap().row).collect()
}

#[test]
fn rows_come_out_as_they_went_in() {
    let (mut packer, mut packed) = (Packer::default(), 0);
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let columns = Vec::from_iter((0..random.u16(1..12)).map(|id| {
            let (kind, nullable) = (random.choice(KINDS).unwrap(), random.bool());
            StoredColumn { id, kind, nullable, default: value(kind, 0, 3, random) }
        }));
        let habits = Vec::from_iter(columns.iter().map(|_| {
            let centres =
                [0, i64::MIN.into(), i64::MAX.into(), random.i128(..) >> random.u8(30..99)];
            let bits = random.choice([0, 1, 7, 8, 16, 31, 56, 63, 64, 94]).unwrap();
            (random.choice(centres).unwrap(), bits, random.choice([0, 1, 10]).unwrap())
        }));
        let (layout, mut kept) = (Layout::new(&[&columns]), Vec::new());
        for _ in 0..random.usize(1..300) {
            let row = Vec::from_iter(columns.iter().zip(&habits).map(|(column, habit)| {
                let (centre, bits, tenths_null) = *habit;
                let is_null = column.nullable && random.u8(..10) < tenths_null;
                if is_null { Datum::Null } else { value(column.kind, centre, bits, random) }
            }));
            if pack(&mut packer, &layout, encoded(&layout, &row)[..].into()) {
                kept.push(row);
            }
        }
        packed += kept.len();
        let once = finished(&mut packer, &layout);

        // A later generation, with the first column dropped, packs them again and loses nothing.
        let later = Layout::new(&[&columns[..], &columns[1..]]);
        assert!(rows_of(&once).into_iter().all(|row| pack(&mut packer, &later, row)), "{seed}");
        let twice = finished(&mut packer, &later);
        for (page, layout, dropped) in
            [(&once, &layout, 0), (&twice, &layout, 0), (&twice, &later, 1)]
        {
            let rows = rows_of(page);
            for (position, &field) in (dropped..).zip(layout.fields()) {
                let mut vector = Vector::new(field.kind);
                let checked = field.known_to_be_in_packed_rows(field.is_in(Packing(page).label()));
                assert_eq!(vector.fill(checked, &rows, layout), kept.len(), "seed {seed}");
                for (index, values) in kept.iter().enumerate() {
                    assert_eq!(vector.get(index), values[position], "seed {seed}");
                    assert_eq!(layout.read(field, rows[index]).unwrap(), values[position]);
                }
            }
        }
    }
    assert!(packed > 20_000, "only {packed} rows were packed");
}

#[test]
fn a_digest_gives_back_what_the_header_says() {
    let column = StoredColumn { id: 0, kind: Kind::I64, nullable: false, default: Datum::Word(0) };
    let (layout, mut packer) = (Layout::new(&[[column]]), Packer::default());
    (0..300).for_each(|n| {
        assert!(pack(&mut packer, &layout, encoded(&layout, &[Datum::Word(n)])[..].into()))
    });
    let mut page = finished(&mut packer, &layout);
    for (flags, last_writer) in [(0, Xid::NONE), (1, Xid::NONE), (6, Xid(1 << 40))] {
        crate::page::set_flags(&mut page, flags);
        crate::page::set_last_writer(&mut page, last_writer);
        // The digest alone must do.
        let blank = [0; PAGE_SIZE];
        let view = HeapPage::from_digest(&blank, HeapPage::parse(&page).unwrap().digest()).unwrap();
        assert_eq!((view.slot_count(), view.flags), (300, flags));
        assert_eq!((view.packed_label.columns(), view.is_changed), (1, last_writer != Xid::NONE));
    }
}

#[test]
fn values_take_the_room_that_they_need() {
    let second = |seconds: i128| Datum::Wide((1_700_000_000 + seconds) * 1_000_000_000);
    let float = |number: f64| Datum::Word(number.to_bits());
    for (kind, values, width) in [
        (Kind::I64, [Datum::Word(1 << 40); 2], 0),
        (Kind::I64, [Datum::Null; 2], 0),
        (Kind::I64, [Datum::Word(7), Datum::Null], 1),
        (Kind::I64, [Datum::Word(-55i64 as u64), Datum::Word(200)], 1),
        (Kind::I64, [Datum::Word(-56i64 as u64), Datum::Word(200)], 2),
        (Kind::F64, [float(0.5), float(99.0)], 3),
        (Kind::I128, [Datum::Wide(-999), Datum::Wide(12_345)], 2),
        (Kind::I128, [second(0), second(60_000)], 2),
    ] {
        let column = StoredColumn { id: 0, kind, nullable: true, default: Datum::Null };
        let (layout, mut packer) = (Layout::new(&[[column]]), Packer::default());
        for value in values {
            assert!(pack(&mut packer, &layout, encoded(&layout, &[value])[..].into()));
        }
        assert_eq!(packer.width, width, "{values:?}");
    }
}
