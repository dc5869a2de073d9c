//! The names of a file's columns, and which of them fills each column of a table.

use forescan::{Column, Schema};

use super::cell::needs_quotes;
use super::error::{Result, excerpt, refuse};
use super::record::Record;

#[derive(Clone)]
pub(super) struct Header {
    pub line: u64,
    pub names: Vec<String>,
    /// Counts the empty fields after the last name too.
    pub fields: usize,
    /// Whether a name is quoted for no reason, in which case quotes say nothing about the values.
    pub quotes_by_habit: bool,
    /// Whether the header says that lines of bare commas are rows of NULLs.
    pub is_signed: bool,
}

/// The position of the first name that is a plain word, if there are two. Other writers quote all
/// such names or none, so `scan` signs a header by quoting just this one.
pub(crate) fn signature<'a>(names: impl Iterator<Item = &'a str>) -> Option<usize> {
    let is_word = |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
    let mut words = names.enumerate().filter(|(_, name)| is_word(name) && !needs_quotes(name));
    words.next().zip(words.next()).map(|((first, _), _)| first)
}

/// A name without its case and its spacing.
pub(super) fn loosely(name: &str) -> String {
    name.replace(|c: char| c.is_whitespace() || matches!(c, '_' | '-' | '.'), "").to_lowercase()
}

impl Header {
    /// With `no_header`, the record is the first row, and columns go by position.
    pub fn new(record: &Record, no_header: bool, schema: Option<&Schema>) -> Self {
        let name = |position| {
            let field = record.field(position);
            let name = if field.quoted { field.text } else { field.text.trim() };
            if no_header || name.is_empty() {
                format!("column{}", position + 1)
            } else {
                name.into()
            }
        };
        let names: Vec<String> = match (no_header, schema) {
            (true, Some(schema)) => schema.columns().iter().map(|it| it.name().into()).collect(),
            (true, None) => (0..record.len()).map(name).collect(),
            (false, _) => (0..record.width().max(1)).map(name).collect(),
        };
        let needless = record.fields().filter(|it| it.quoted && !needs_quotes(it.text)).count();
        let word = signature(record.fields().map(|field| field.text)).filter(|_| !no_header);
        let is_signed = needless == 1 && word.is_some_and(|word| record.field(word).quoted);
        let fields = if no_header { names.len() } else { record.len() };
        let quotes_by_habit = needless > 0 && !is_signed;
        Self { line: record.line, names, fields, quotes_by_habit, is_signed }
    }

    /// For each column of the schema, the position of its field, or none if it takes its default.
    pub fn match_columns(
        &self,
        schema: &Schema,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Option<usize>>> {
        let (line, columns) = (self.line, schema.columns());
        // Exact names go first, so that `a` and `A` can both be columns.
        let open = columns
            .iter()
            .map(Column::name)
            .filter(|&it| !self.names.iter().any(|name| name == it));
        let open: Vec<_> = open.map(|name| (name, loosely(name))).collect();
        let (mut positions, mut skipped) = (vec![None; columns.len()], Vec::new());
        for (position, name) in self.names.iter().enumerate() {
            let loose = loosely(name);
            let mut alike = open.iter().filter(|(_, other)| *other == loose).map(|&(it, _)| it);
            let column = match (schema.position(name), alike.next(), alike.next()) {
                (None, Some(one), Some(other)) => {
                    refuse!(line, in name, "it could be {one:?} or {other:?}; spell it exactly")
                }
                (exact, alike, _) => exact.or_else(|| schema.position(alike?)),
            };
            let Some(column) = column else {
                skipped.push(name.as_str());
                continue;
            };
            if let Some(earlier) = positions[column].replace(position) {
                refuse!(line, in columns[column].name(),
                    "fields {} and {} both name it; rename one, or go by position with --no-header \
                     --skip-rows {line}", earlier + 1, position + 1);
            }
        }

        let found = list(self.names.iter().map(String::as_str));
        if skipped.len() == self.names.len() {
            let wanted = list(columns.iter().map(Column::name));
            refuse!(
                line,
                "the header has {found}, and none of the table's columns, {wanted}; see \
                 --skip-rows, --delimiter and --no-header"
            );
        } else if !skipped.is_empty() {
            let skipped = list(skipped.into_iter());
            warnings.push(format!("skipped the columns that the table lacks: {skipped}"));
        }
        for (column, _) in columns.iter().zip(&positions).filter(|(_, at)| at.is_none()) {
            let missing = format!("the file has no column {:?}", column.name());
            warnings.push(match column.default().map(|value| excerpt(&value.to_string())) {
                Some(value) => format!("{missing}, so it takes its default, {value}"),
                None if column.is_nullable() => format!("{missing}, so it is NULL"),
                None => refuse!(
                    line,
                    "{missing}, which has no default and does not allow NULL; the header has \
                     {found}"
                ),
            });
        }
        Ok(positions)
    }
}

fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 20;
    let more = (names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN));
    names.take(SHOWN).map(excerpt).chain(more).collect::<Vec<_>>().join(", ")
}
