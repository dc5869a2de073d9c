//! Lays out a page of a hash index as text, for people.

use forescan_bufmgr::{Page, PageNo};

use crate::contents::Contents;
use crate::entry::Span;
use crate::free_list::{Meta, next_free};
use crate::node::{Family, Kind};
use crate::{Checked, META, ROOT};

/// What page `number` is, and the lines that describe it.
pub(crate) fn describe(page: &Page, number: PageNo) -> Checked<(String, Vec<String>)> {
    let name = |page: Option<PageNo>| page.map_or("-".into(), |page| page.to_string());
    if number == META {
        let meta = Meta::decode(page)?;
        let lines = vec![
            format!("root         {ROOT}"),
            format!("first free   {}", name(meta.first_free)),
            format!("never used   from {}", meta.never_used),
        ];
        return Ok(("hash meta".into(), lines));
    }
    if let Ok(next) = next_free(page) {
        return Ok(("free".into(), vec![format!("next free    {}", name(next))]));
    }

    let contents = Contents::decode(page)?;
    let (header, span) = (contents.header, contents.header.span);
    let (title, heading) = match header.kind() {
        Kind::Bucket => ("bucket".into(), "hash              tid"),
        Kind::Directory => {
            (format!("directory, on level {}", header.level), "child     slots  hashes")
        }
        Kind::PostingLeaf => ("posting leaf".into(), "tid"),
        Kind::PostingInner => {
            (format!("posting inner, on level {}", header.level), "child     from tid")
        }
    };
    let mut lines = match header.family {
        Family::Hashes => vec![format!("hashes       {}", prefix(span))],
        Family::Tids => vec![
            format!("hash         {:016x}", span.low.hash()),
            format!("tids         {} to {}", span.low.tid(), span.high.tid()),
        ],
    };
    let (items, most) = (contents.items.len(), header.kind().capacity());
    lines.extend([
        format!("entries      {items}, of at most {most}"),
        String::new(),
        heading.into(),
    ]);
    for (index, item) in contents.items.iter().enumerate() {
        let (hash, tid, child) = (item.entry.hash(), item.entry.tid(), name(item.child));
        lines.push(match header.kind() {
            Kind::Bucket if item.child.is_some() => {
                format!("{hash:016x}  many, under page {child}")
            }
            Kind::Bucket => format!("{hash:016x}  {tid}"),
            Kind::Directory => {
                let span = contents.child_span(index);
                format!("{child:<8}  {:>5}  {}", span.width() / header.slot_width(), prefix(span))
            }
            Kind::PostingLeaf => tid.to_string(),
            Kind::PostingInner => format!("{child:<8}  {tid}"),
        });
    }
    Ok((title, lines))
}

/// The bits that all hashes of a span begin with.
fn prefix(span: Span) -> String {
    let bits = format!("{:064b}", span.low.hash());
    if span == Span::ALL { "all".into() } else { format!("{}...", &bits[..span.depth() as usize]) }
}
