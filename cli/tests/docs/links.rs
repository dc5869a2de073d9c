//! Every relative link leads to a file, and every anchor to a heading.

use pulldown_cmark::{Event, Tag, TagEnd};

use crate::{Document, assert_none};

/// The anchors that GitHub gives a document's headings.
fn anchors(document: &Document) -> Vec<String> {
    let (mut anchors, mut text) = (Vec::<String>::new(), String::new());
    for (event, _) in document.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = text.to_lowercase().replace(' ', "-");
                anchor.retain(|c| c.is_alphanumeric() || "-_".contains(c));
                let numbered = (1..).map(|count| format!("{anchor}-{count}"));
                let mut choices = std::iter::once(anchor.clone()).chain(numbered);
                anchors.push(choices.find(|choice| !anchors.contains(choice)).unwrap());
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_link_leads_somewhere() {
    let (mut problems, mut checked) = (Vec::new(), 0);
    for document in Document::all_under("") {
        for link in document.links() {
            checked += 1;
            let file = document.file_of(&link);
            let fault = match link.target.split_once('#') {
                _ if !file.exists() => "there is no such file",
                None => continue,
                Some(_) if file.extension().is_none_or(|extension| extension != "md") => {
                    "line numbers go stale, so link to the file and name the item"
                }
                Some((_, anchor)) if anchors(&Document::read(file)).contains(&anchor.into()) => {
                    continue;
                }
                Some(_) => "there is no such heading",
            };
            problems.push(document.problem(link.offset, format!("{}: {fault}", link.target)));
        }
    }
    assert_none(&problems, checked);
}
