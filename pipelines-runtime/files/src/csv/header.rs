//! Finds a CSV file's header and separator.

use itertools::Itertools;

use crate::error::{Problem, Stop, excerpt};
use crate::options::{CsvOptions, Options, fold};
use crate::syntax::csv::{Cell, Dialect, Flaw, Form, line};
use crate::window::{View, Window};

/// On a tie the last wins, since names hold commas more often than tabs.
const SEPARATORS: [&str; 3] = [",", ";", "\t"];

/// How far down a header is looked for.
const MOST_TITLE_LINES: usize = 100;
const MOST_TITLE_BYTES: usize = 4 << 20;

/// A file's first row, split into cells.
pub struct Header {
    pub dialect: Dialect,
    pub cells: Vec<String>,
    /// The cells of the next row.
    pub below: Vec<String>,
    /// The offset of the header in the file's text.
    pub offset: u64,
}

/// Moves the window to the first row of data. Gives `None` if the file has no rows at all.
pub fn read(window: &mut Window, options: &Options) -> Result<Option<Header>, Stop> {
    let csv = &options.csv;
    for _ in 0..csv.skip_rows.unwrap_or(0) {
        if !skip_line_if(window, |_| true)? {
            break;
        }
    }
    let mut separator = csv.separator.clone();
    let mut is_preamble = |line: &str| match line.strip_prefix("sep=") {
        // This is how Excel is told the separator.
        Some(named) if named.chars().count() == 1 => {
            separator.get_or_insert(named.to_owned());
            true
        }
        _ => is_empty_line(line, separator.as_deref(), csv),
    };
    while skip_line_if(window, &mut is_preamble)? {}
    if window.view().text.is_empty() {
        return Ok(None);
    }
    let separators = separator
        .as_deref()
        .map_or(SEPARATORS.to_vec(), |given| vec![given]);
    let typed = options.typed_columns().filter(|_| !csv.headless);
    let search = Search {
        dialects: separators
            .into_iter()
            .map(|separator| dialect(separator, csv))
            .collect(),
        wanted: typed
            .iter()
            .flat_map(|schema| schema.fields())
            .map(|field| fold(field.name().trim()))
            .collect(),
        is_declared: options.schema.is_some(),
        options: csv,
    };
    let (start, dialect) = with_enough_text(window, |view| search.find(probe(view)))?;
    window.consume(start);
    let offset = window.offset();
    let row = with_enough_text(window, |view| Row::split(view, 0, dialect))?;
    let problem = match row.flaw {
        Some(Flaw::TooManyCells) => Some(Problem::TooManyColumns),
        _ if row.cells.iter().any(|cell| cell.contains('\0')) && !csv.headless => {
            Some(Problem::Encoding("UTF-8"))
        }
        Some(flaw) if !csv.headless => Some(Problem::BrokenHeader {
            damage: super::damage(flaw),
            excerpt: excerpt(&window.view().text[..row.next]),
        }),
        _ => None,
    };
    if let Some(problem) = problem {
        return Err(problem.at(0).shifted(offset));
    }
    let below = with_enough_text(window, |view| search.row_below(probe(view), &row, dialect))?;
    let is_sure = search.is_declared
        || csv.skip_rows.is_some()
        || csv.headless
        || search.count_named(&row) > 0;
    if !is_sure
        && with_enough_text(window, |view| {
            search.is_title(probe(view), &row, &below, dialect)
        })?
    {
        let title = excerpt(&row.cells.join(&dialect.separator));
        return Err(Problem::TitleForHeader(title).at(0).shifted(offset));
    }
    if !csv.headless {
        window.consume(row.next);
    }
    Ok(Some(Header {
        dialect: dialect.clone(),
        cells: row.cells,
        below: below.cells,
        offset,
    }))
}

fn dialect(separator: &str, options: &CsvOptions) -> Dialect {
    Dialect {
        separator: separator.to_owned(),
        quote: options.quote.unwrap_or(Some(b'"')),
        escape: options.escape,
    }
}

fn with_enough_text<T>(
    window: &mut Window,
    mut attempt: impl FnMut(View) -> Option<T>,
) -> Result<T, Stop> {
    loop {
        match attempt(window.view()) {
            Some(found) => return Ok(found),
            None => window.extend()?,
        }
    }
}

/// A stray quote in a title must not send the search through the whole file.
fn probe(view: View) -> View {
    View {
        last: view.last || view.text.len() > MOST_TITLE_BYTES,
        ..view
    }
}

fn skip_line_if(window: &mut Window, mut test: impl FnMut(&str) -> bool) -> Result<bool, Stop> {
    let found = with_enough_text(window, |view| line(view.text.as_bytes(), 0, view.last))?;
    let skips = found.next > 0 && test(&window.view().text[..found.end]);
    window.consume(if skips { found.next } else { 0 });
    Ok(skips)
}

fn is_empty_line(line: &str, separator: Option<&str>, options: &CsvOptions) -> bool {
    let is_bare = |separator: &str| line.split(separator).all(is_blank);
    let is_comment = options
        .comment
        .is_some_and(|mark| line.as_bytes().first() == Some(&mark));
    is_comment || separator.map_or_else(|| SEPARATORS.into_iter().any(is_bare), is_bare)
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

#[derive(Default)]
struct Row {
    start: usize,
    cells: Vec<String>,
    flaw: Option<Flaw>,
    next: usize,
}

impl Row {
    fn split(view: View, start: usize, dialect: &Dialect) -> Option<Self> {
        let mut cells = Vec::new();
        let record = dialect.split(view.text.as_bytes(), start, view.last, &mut cells)?;
        let content = |cell: &Cell| {
            let (written, mut value) = (&view.text[cell.start..cell.end], String::new());
            match cell.form {
                Form::Escaped => dialect.unescape(written, &mut value),
                _ => value.push_str(written),
            }
            value
        };
        Some(Self {
            start,
            cells: cells.iter().map(content).collect(),
            flaw: record.flaw,
            next: record.next,
        })
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !is_blank(cell)).count()
    }
}

/// Each step gives `None` if it needs more text.
struct Search<'a> {
    dialects: Vec<Dialect>,
    /// The folded names of the declared columns.
    wanted: Vec<String>,
    /// They are a schema, which every file has some of, and not mere hints.
    is_declared: bool,
    options: &'a CsvOptions,
}

impl Search<'_> {
    /// Where the header starts, and how it is split: the first line that names two declared
    /// columns, or else one, or else the first line of all.
    fn find(&self, view: View) -> Option<(usize, &Dialect)> {
        let (mut start, mut widest_title, mut follows_gap) = (0, 0, false);
        let (mut first, mut naming_one) = (None, None);
        for _ in 0..MOST_TITLE_LINES {
            let found = line(view.text.as_bytes(), start, view.last)?;
            let is_gap = self.is_empty(&view.text[start..found.end], &self.dialects[0]);
            if !is_gap {
                let (dialect, row) = self.best_split(view, start)?;
                let named = self.count_named(&row);
                let (_, first_dialect) = *first.get_or_insert((start, dialect));
                // Data may happen to hold a column's name, but it looks like the lines above it.
                let stands_out = row.filled() > widest_title
                    || follows_gap
                    || (row.cells.len() > 1 && dialect.separator != first_dialect.separator)
                    || (self.is_declared && (named >= 2 || row.cells.len() == 1));
                if stands_out && named >= self.wanted.len().min(2) {
                    return Some((start, dialect));
                }
                if stands_out && named == 1 {
                    naming_one.get_or_insert((start, dialect));
                }
                widest_title = widest_title.max(row.filled());
            }
            (start, follows_gap) = (found.next, is_gap);
            if start == view.text.len() && view.last {
                break;
            }
        }
        Some(naming_one.or(first).unwrap_or((0, &self.dialects[0])))
    }

    /// Whether `row`, which would be taken for the header, is more likely a title above it.
    fn is_title(&self, view: View, row: &Row, below: &Row, dialect: &Dialect) -> Option<bool> {
        // A spreadsheet pads a title with empty cells. But the first columns are often an index
        // with no name.
        let pairs = row
            .cells
            .iter()
            .zip(&below.cells)
            .skip_while(|(name, _)| is_blank(name));
        let nameless = pairs
            .filter(|(name, value)| is_blank(name) && !is_blank(value))
            .count();
        if nameless > 0 && nameless >= row.filled() {
            return Some(true);
        }
        // Or a gap sets it off from a row of words, which is right above a row with numbers.
        let is_number = |cell: &String| cell.trim().parse::<f64>().is_ok();
        if below.start == row.next
            || below
                .cells
                .iter()
                .any(|cell| is_blank(cell) || is_number(cell))
        {
            return Some(false);
        }
        let third = self.row_below(view, below, dialect)?;
        Some(third.start == below.next && third.cells.iter().any(is_number))
    }

    fn is_empty(&self, line: &str, dialect: &Dialect) -> bool {
        is_empty_line(line, Some(&dialect.separator), self.options)
    }

    fn count_named(&self, row: &Row) -> usize {
        row.cells
            .iter()
            .map(|cell| fold(cell.trim()))
            .filter(|name| self.wanted.contains(name))
            .unique()
            .count()
    }

    fn best_split(&self, view: View, start: usize) -> Option<(&Dialect, Row)> {
        let text = &view.text[start..line(view.text.as_bytes(), start, view.last)?.end];
        // A quoted name may hold a line break, and then the separator comes on a later line.
        let is_possible = |dialect: &&Dialect| {
            text.contains(&dialect.separator)
                || text.contains(char::from(dialect.quote.unwrap_or(0)))
        };
        let mut splits = Vec::new();
        for dialect in self.dialects[..1]
            .iter()
            .chain(self.dialects[1..].iter().filter(is_possible))
        {
            splits.push((dialect, Row::split(view, start, dialect)?));
        }
        if splits.iter().any(|(_, row)| row.cells.len() > 1) {
            splits.retain(|(_, row)| row.cells.len() > 1 || self.count_named(row) > 0);
        } else {
            splits.truncate(1);
        }
        if splits.len() == 1 {
            return splits.pop();
        }
        let mut ranked = Vec::new();
        for (dialect, row) in splits {
            let is_regular = self.row_below(view, &row, dialect)?.cells.len() == row.cells.len();
            let rank = (
                self.count_named(&row),
                row.flaw.is_none(),
                is_regular,
                row.cells.len(),
            );
            ranked.push((rank, dialect, row));
        }
        ranked
            .into_iter()
            .max_by_key(|(rank, ..)| *rank)
            .map(|(_, dialect, row)| (dialect, row))
    }

    /// At the end of the file, it has no cells.
    fn row_below(&self, view: View, above: &Row, dialect: &Dialect) -> Option<Row> {
        let mut start = above.next;
        loop {
            let found = line(view.text.as_bytes(), start, view.last)?;
            if found.next == start {
                return Some(Row::default());
            }
            if !self.is_empty(&view.text[start..found.end], dialect) {
                return Row::split(view, start, dialect);
            }
            start = found.next;
        }
    }
}
