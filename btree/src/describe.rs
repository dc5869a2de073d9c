//! Lays out a page of a tree as text, for people. What a key's bytes mean is the caller's to say.

use forescan_bufmgr::{Damage, Page, PageKind, PageNo};
use forescan_index::split_entry;

use crate::free_list::{FIRST_AT, LAST_AT};
use crate::node::{NEXT_FREE_AT, Node, TOO_SHORT, link};
use crate::{META, ROOT};

/// What page `number` is, and the lines that describe it. `values` spells out a key, or a separator,
/// which is any beginning of an entry.
pub(crate) fn describe(
    page: &Page,
    number: PageNo,
    values: impl Fn(&[u8]) -> String,
) -> Result<(String, Vec<String>), Damage> {
    let name = |page: Option<PageNo>| page.map_or("-".into(), |page| page.to_string());
    if number == META {
        PageKind::TreeMeta.expect(page)?;
        let lines = vec![
            format!("root         {ROOT}"),
            format!("first free   {}", name(link(page, FIRST_AT))),
            format!("last free    {}", name(link(page, LAST_AT))),
        ];
        return Ok(("meta".into(), lines));
    }
    let node = Node::parse(page)?;
    node.check_entries()?;
    let mut lines = vec![
        format!("left         {}", name(node.left())),
        format!("right        {}", name(node.right())),
        format!("high key     {}", node.high_key().map_or("-".into(), &values)),
    ];
    if node.is_deleted() {
        lines.push(format!("next free    {}", name(link(page, NEXT_FREE_AT))));
        return Ok((format!("deleted, was on level {}", node.level()), lines));
    }
    let is_leaf = node.level() == 0;
    lines.extend([
        format!("entries      {}, and {} bytes free", node.len(), node.free_space()),
        String::new(),
        format!(
            "slot  offset  length  {}",
            if is_leaf { "tid           key" } else { "child         from key" }
        ),
    ]);
    for index in 0..node.len() {
        let (target, key) = if is_leaf {
            let (key, tid) = split_entry(node.entry(index)?).ok_or(TOO_SHORT)?;
            (tid.to_string(), values(key) + if node.is_dead(index) { " dead" } else { "" })
        } else {
            let (separator, child) = node.downlink(index)?;
            (child.to_string(), if index == 0 { "-".into() } else { values(separator) })
        };
        let (offset, length) = (node.slot(index).offset(), node.slot(index).size());
        lines.push(format!("{:>4}  {offset:>6}  {length:>6}  {target:<12}  {key}", index + 1));
    }
    let kind = match node.level() {
        0 => "leaf".into(),
        level => format!("{}, on level {level}", if number == ROOT { "root" } else { "inner" }),
    };
    Ok((kind, lines))
}
