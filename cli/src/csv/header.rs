//! The names of a file's columns, and which of them fills each column of a table.

use forescan::{Column, Schema};

use super::error::{Error, Result, excerpt};
use super::guess::needs_quotes;
use super::record::Record;

pub(super) struct Header {
    pub line: u64,
    pub names: Vec<String>,
    /// Counts the empty fields after the last name too.
    pub fields: usize,
    /// Whether a name is quoted for no reason, in which case quotes say nothing about the values
    /// below.
    pub quotes_by_habit: bool,
}

/// A name without its case and its spacing.
pub(super) fn loosely(name: &str) -> String {
    name.chars()
        .filter(|&c| !c.is_whitespace() && !matches!(c, '_' | '-' | '.'))
        .flat_map(char::to_lowercase)
        .collect()
}

fn numbered(position: usize) -> String {
    format!("column{}", position + 1)
}

impl Header {
    pub fn new(record: &Record) -> Self {
        let names =
            record.fields().take(record.width().max(1)).enumerate().map(|(position, field)| {
                let name = if field.quoted { field.text } else { field.text.trim() };
                if name.is_empty() { numbered(position) } else { name.to_owned() }
            });
        Self {
            line: record.line,
            names: names.collect(),
            fields: record.len(),
            quotes_by_habit: record.fields().any(|field| field.quoted && !needs_quotes(field.text)),
        }
    }

    /// Stands in for the header of a file that begins with `first_row`.
    pub fn absent(first_row: &Record, schema: Option<&Schema>) -> Self {
        let names: Vec<_> = match schema {
            Some(schema) => {
                schema.columns().iter().map(|column| column.name().to_owned()).collect()
            }
            None => (0..first_row.len()).map(numbered).collect(),
        };
        Self { fields: names.len(), names, ..Self::new(first_row) }
    }

    /// For each column of the schema, the position of its field, or none if it takes its default.
    pub fn match_columns(
        &self,
        schema: &Schema,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Option<usize>>> {
        let columns = schema.columns();
        let mut sources = vec![None; columns.len()];
        let mut unmatched = Vec::new();
        // Exact names go first, so that `a` and `A` can both be columns.
        for (position, name) in self.names.iter().enumerate() {
            match schema.position(name) {
                Some(column) => self.assign(&mut sources[column], position, &columns[column])?,
                None => unmatched.push(position),
            }
        }
        let open = (0..columns.len()).filter(|&column| sources[column].is_none());
        let open: Vec<_> = open.map(|column| (column, loosely(columns[column].name()))).collect();
        let mut skipped = Vec::new();
        for position in unmatched {
            let (name, loose) = (&self.names[position], loosely(&self.names[position]));
            let mut alike =
                open.iter().filter(|(_, other)| *other == loose).map(|&(column, _)| column);
            match (alike.next(), alike.next()) {
                (None, _) => skipped.push(name.as_str()),
                (Some(column), None) => {
                    self.assign(&mut sources[column], position, &columns[column])?
                }
                (Some(one), Some(other)) => {
                    let (one, other) = (columns[one].name(), columns[other].name());
                    let message = format!("it could be {one:?} or {other:?}; spell it exactly");
                    return Err(Error::new(message).at(self.line).in_column(name));
                }
            }
        }

        let found = || list(self.names.iter().map(String::as_str));
        if sources.iter().all(Option::is_none) {
            return Err(Error::new(format!(
                "the header has {}, and none of the table's columns, {}; see --skip-rows, \
                 --delimiter and --no-header",
                found(),
                list(columns.iter().map(Column::name))
            ))
            .at(self.line));
        }
        if !skipped.is_empty() {
            warnings.push(format!(
                "skipped the columns that the table lacks: {}",
                list(skipped.into_iter())
            ));
        }
        for (column, _) in columns.iter().zip(&sources).filter(|(_, source)| source.is_none()) {
            let missing = format!("the file has no column {:?}", column.name());
            warnings.push(match column.default() {
                Some(value) => {
                    format!("{missing}, so it takes its default, {}", excerpt(&value.to_string()))
                }
                None if column.is_nullable() => format!("{missing}, so it is NULL"),
                None => {
                    let cause = format!("{missing}, which has no default and does not allow NULL");
                    return Err(
                        Error::new(format!("{cause}; the header has {}", found())).at(self.line)
                    );
                }
            });
        }
        Ok(sources)
    }

    fn assign(&self, source: &mut Option<usize>, position: usize, column: &Column) -> Result<()> {
        let Some(earlier) = source.replace(position) else { return Ok(()) };
        Err(Error::new(format!(
            "fields {} and {} both name it; rename one, or go by position with --no-header \
             --skip-rows {}",
            earlier + 1,
            position + 1,
            self.line
        ))
        .at(self.line)
        .in_column(column.name()))
    }
}

fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 20;
    let more = (names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN));
    names.take(SHOWN).map(excerpt).chain(more).collect::<Vec<_>>().join(", ")
}
