//! A source's options, under Spark's and Databricks' names.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::error::DataFusionError;
use encoding_rs::Encoding;
use globset::{Glob, GlobMatcher};
use itertools::Itertools;
use pipelines_spark_sql::text::{DatePattern, Zone};
use pipelines_spark_sql::{parse_schema, type_name};

use crate::columns::is_readable;
use crate::error::{FileError, Result};
use crate::format::Format;
use crate::values::Spellings;

/// What happens to a record that is broken, or has a value that does not fit.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    FailFast,
    Permissive,
    DropMalformed,
}

#[derive(Default)]
pub struct Options {
    pub format: Option<Format>,
    pub schema: Option<SchemaRef>,
    pub hints: Option<SchemaRef>,
    /// Inferred columns are all text.
    pub columns_as_text: bool,
    /// Inferred columns keep their nesting, and what is in it is text.
    pub leaves_as_text: bool,
    pub case_sensitive: bool,
    pub mode: Option<Mode>,
    pub rescued_column: Option<String>,
    pub corrupt_column: Option<String>,
    pub encoding: Option<&'static Encoding>,
    pub spellings: Arc<Spellings>,
    pub csv: CsvOptions,
    pub whole_text: bool,
    pub name_filter: Option<GlobMatcher>,
    pub top_folder_only: bool,
    pub on_change: OnChange,
    pub renamed_from: Option<String>,
}

/// What a stream does about a file that has changed since it was read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OnChange {
    #[default]
    Fail,
    Append,
    Replace,
}

#[derive(Default)]
pub struct CsvOptions {
    pub headless: bool,
    pub separator: Option<String>,
    /// `Some(None)` turns quoting off.
    pub quote: Option<Option<u8>>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    pub skip_rows: Option<usize>,
    pub null_value: Option<String>,
    pub trim_start: Option<bool>,
    pub trim_end: bool,
}

/// Applies an option's value, or says why it cannot be that.
type Setter = fn(&mut Options, &str) -> Result<(), String>;

/// Each option's names, and what it does.
#[rustfmt::skip]
const OPTIONS: &[(&[&str], Setter)] = &[
    (&["format"], |o, v| set(&mut o.format, Some(v.parse()?))),
    (&["schema"], |o, v| set(&mut o.schema, Some(schema(v)?))),
    (&["schemaHints"], |o, v| set(&mut o.hints, Some(schema(v)?))),
    (&["inferColumnTypes", "inferSchema"], |o, v| set(&mut o.columns_as_text, !flag(v)?)),
    (&["primitivesAsString"], |o, v| set(&mut o.leaves_as_text, flag(v)?)),
    (&["readerCaseSensitive"], |o, v| set(&mut o.case_sensitive, flag(v)?)),
    (&["mode"], |o, v| set(&mut o.mode, Some(mode(v)?))),
    (&["rescuedDataColumn"], |o, v| set(&mut o.rescued_column, Some(not_empty(v)?))),
    (&["columnNameOfCorruptRecord"], |o, v| set(&mut o.corrupt_column, Some(not_empty(v)?))),
    (&["encoding", "charset"], |o, v| set(&mut o.encoding, Some(encoding(v)?))),
    (&["dateFormat"], |o, v| set(&mut o.spell().date, pattern(v)?)),
    (&["timestampFormat"], |o, v| set(&mut o.spell().timestamp, pattern(v)?)),
    (&["timestampNTZFormat"], |o, v| set(&mut o.spell().local_timestamp, pattern(v)?)),
    (&["timeZone"], |o, v| set(&mut o.spell().zone, Arc::new(Zone::parse(v).map_err(reason)?))),
    (&["decimalSeparator"], |o, v| set(&mut o.spell().decimal_mark, Some(decimal_mark(v)?))),
    (&["locale"], |o, v| set(&mut o.spell().decimal_mark, Some(mark_of_locale(v)?))),
    (&["header"], |o, v| set(&mut o.csv.headless, !flag(v)?)),
    (&["sep", "delimiter"], |o, v| set(&mut o.csv.separator, Some(separator(v)?))),
    (&["quote"], |o, v| set(&mut o.csv.quote, Some(character(v)?))),
    (&["escape"], |o, v| set(&mut o.csv.escape, character(v)?)),
    (&["comment"], |o, v| set(&mut o.csv.comment, character(v)?)),
    (&["skipRows"], |o, v| set(&mut o.csv.skip_rows, Some(count(v)?))),
    (&["nullValue"], |o, v| set(&mut o.csv.null_value, Some(v.to_owned()))),
    (&["ignoreLeadingWhiteSpace"], |o, v| set(&mut o.csv.trim_start, Some(flag(v)?))),
    (&["ignoreTrailingWhiteSpace"], |o, v| set(&mut o.csv.trim_end, flag(v)?)),
    (&["wholeText"], |o, v| set(&mut o.whole_text, flag(v)?)),
    (&["pathGlobFilter", "fileNamePattern"], |o, v| set(&mut o.name_filter, Some(glob(v)?))),
    (&["recursiveFileLookup"], |o, v| set(&mut o.top_folder_only, !flag(v)?)),
    (&["allowOverwrites"], |o, v| o.on_change(if flag(v)? { OnChange::Append } else { o.on_change })),
    (&["onFileChange"], |o, v| one_of(v, &["fail", "replace"]).and_then(|()| o.on_change(if fold(v) == "fail" { o.on_change } else { OnChange::Replace }))),
    (&["renamedFrom", "renamed_from"], |o, v| set(&mut o.renamed_from, Some(not_empty(v)?))),
    // These ask for what is done anyway, or tune what does not change the result.
    (&["multiLine"], |_, v| flag(v).map(drop)),
    (&["mergeSchema"], |_, v| flag(v).map(drop)),
    (&["maxFilesPerTrigger"], |_, v| count(v).map(drop)),
    (&["schemaLocation"], |_, _| Ok(())),
    (&["includeExistingFiles"], |_, v| one_of(v, &["true"])),
    (&["enforceSchema"], |_, v| one_of(v, &["false"])),
    (&["schemaEvolutionMode"], |_, v| one_of(v, &["addNewColumns"])),
    (&["compression"], |_, v| one_of(v, &["none", "gzip", "zstd"])),
    (&["lineSep"], |_, v| one_of(v, &["\n", "\r\n", "\r"])),
];

impl Options {
    pub fn parse(pairs: &[(String, String)], time_zone: &str) -> Result<Self> {
        let mut options = Self::default();
        let pairs = pairs
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in [("timeZone", time_zone)].into_iter().chain(pairs) {
            setter(name)?(&mut options, value).map_err(|reason| FileError::InvalidOption {
                name: name.to_owned(),
                value: value.to_owned(),
                reason,
            })?;
        }
        // Hints correct a declared schema as they do an inferred one.
        if let (Some(schema), Some(hints)) = (&options.schema, &options.hints) {
            let declared = schema
                .fields()
                .iter()
                .map(|field| named(hints, field.name()).unwrap_or(field));
            let added = hints
                .fields()
                .iter()
                .filter(|hint| named(schema, hint.name()).is_none());
            let fields = declared
                .chain(added.map(AsRef::as_ref))
                .cloned()
                .collect_vec();
            options.schema = Some(Arc::new(Schema::new(fields)));
        }
        Ok(options)
    }

    pub fn mode(&self) -> Mode {
        match (self.mode, &self.rescued_column) {
            (Some(Mode::DropMalformed), _) => Mode::DropMalformed,
            (Some(Mode::Permissive), _) | (_, Some(_)) => Mode::Permissive,
            _ => Mode::FailFast,
        }
    }

    /// The columns whose types the user gave.
    pub fn typed_columns(&self) -> Option<&SchemaRef> {
        self.schema.as_ref().or(self.hints.as_ref())
    }

    pub fn is_rescued_column(&self, name: &str) -> bool {
        self.rescued_column
            .as_ref()
            .is_some_and(|rescued| fold(rescued) == fold(name))
    }

    pub fn is_corrupt_column(&self, name: &str) -> bool {
        let corrupt = self.corrupt_column.as_deref().unwrap_or("_corrupt_record");
        self.mode() == Mode::Permissive && fold(corrupt) == fold(name)
    }

    fn on_change(&mut self, choice: OnChange) -> Result<(), String> {
        match std::mem::replace(&mut self.on_change, choice) {
            earlier if earlier == OnChange::Fail || earlier == choice => Ok(()),
            _ => Err("allowOverwrites and onFileChange cannot both be given".to_owned()),
        }
    }

    fn spell(&mut self) -> &mut Spellings {
        Arc::make_mut(&mut self.spellings)
    }
}

/// The form in which column names are compared.
pub fn fold(name: &str) -> String {
    name.to_lowercase()
}

/// The column of this name, in any letter case.
pub fn named<'a>(schema: &'a Schema, name: &str) -> Option<&'a Field> {
    let name = fold(name);
    schema
        .fields()
        .iter()
        .map(AsRef::as_ref)
        .find(|field: &&Field| fold(field.name()) == name)
}

fn setter(name: &str) -> Result<Setter> {
    let folded = fold(name);
    let wanted = folded.strip_prefix("cloudfiles.").unwrap_or(&folded);
    let known = OPTIONS
        .iter()
        .flat_map(|(names, setter)| names.iter().map(move |name| (*name, *setter)));
    let nearest = known
        .map(|(name, setter)| (strsim::jaro_winkler(&fold(name), wanted), name, setter))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((_, known, setter)) if fold(known) == wanted => Ok(setter),
        _ => Err(FileError::UnknownOption {
            name: name.to_owned(),
            suggestion: nearest.filter(|near| near.0 > 0.8).map(|near| near.1),
        }),
    }
}

fn set<T>(place: &mut T, value: T) -> Result<(), String> {
    *place = value;
    Ok(())
}

fn reason(error: DataFusionError) -> String {
    match error.diagnostic() {
        Some(diagnostic) => diagnostic.message.clone(),
        None => error.message().into_owned(),
    }
}

fn one_of(value: &str, allowed: &[&str]) -> Result<(), String> {
    match allowed.iter().any(|word| word.eq_ignore_ascii_case(value)) {
        true => Ok(()),
        false => Err(format!(
            "it takes {}",
            allowed
                .iter()
                .map(|word| format!("'{}'", word.escape_debug()))
                .join(" or ")
        )),
    }
}

fn flag(value: &str) -> Result<bool, String> {
    one_of(value, &["true", "false"])?;
    Ok(value.eq_ignore_ascii_case("true"))
}

fn count(value: &str) -> Result<usize, String> {
    value
        .parse()
        .map_err(|_| "it takes a whole number".to_owned())
}

fn not_empty(value: &str) -> Result<String, String> {
    match value {
        "" => Err("it must not be empty".to_owned()),
        _ => Ok(value.to_owned()),
    }
}

fn mode(value: &str) -> Result<Mode, String> {
    match value.to_ascii_uppercase().as_str() {
        "FAILFAST" => Ok(Mode::FailFast),
        "PERMISSIVE" => Ok(Mode::Permissive),
        "DROPMALFORMED" => Ok(Mode::DropMalformed),
        _ => Err("it takes 'FAILFAST', 'PERMISSIVE' or 'DROPMALFORMED'".to_owned()),
    }
}

/// Any column may be absent from a file, so all are nullable, as in Spark.
fn schema(text: &str) -> Result<SchemaRef, String> {
    let schema = parse_schema(text).map_err(reason)?;
    let fields = schema.fields().iter();
    if let Some(name) = fields
        .clone()
        .map(|field| fold(field.name()))
        .duplicates()
        .next()
    {
        return Err(format!("it names `{name}` twice"));
    }
    if let Some(field) = fields.clone().find(|field| !is_readable(field.data_type())) {
        return Err(format!(
            "{} cannot be read from a file",
            type_name(field.data_type())
        ));
    }
    let nullable = fields.map(|field| field.as_ref().clone().with_nullable(true));
    Ok(Arc::new(Schema::new(nullable.collect_vec())))
}

fn encoding(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        "it takes a name such as 'UTF-8', 'UTF-16LE', 'windows-1252' or 'Shift_JIS'".to_owned()
    })
}

fn pattern(text: &str) -> Result<Option<Arc<DatePattern>>, String> {
    Ok(Some(Arc::new(DatePattern::compile(text).map_err(reason)?)))
}

fn glob(text: &str) -> Result<GlobMatcher, String> {
    Ok(Glob::new(text)
        .map_err(|error| error.kind().to_string())?
        .compile_matcher())
}

fn separator(value: &str) -> Result<String, String> {
    match value.contains(['\n', '\r']) {
        true => Err("it must not hold a line break".to_owned()),
        false => not_empty(&value.replace("\\t", "\t")),
    }
}

fn character(value: &str) -> Result<Option<u8>, String> {
    match value.as_bytes() {
        [] | [0] => Ok(None),
        [byte] if byte.is_ascii_graphic() => Ok(Some(*byte)),
        _ => Err("it takes one ASCII character, or '' for none".to_owned()),
    }
}

fn decimal_mark(value: &str) -> Result<char, String> {
    one_of(value, &[".", ","])?;
    Ok(if value == "," { ',' } else { '.' })
}

/// Only languages and regions whose decimal mark is beyond doubt.
fn mark_of_locale(tag: &str) -> Result<char, String> {
    const POINT: &str =
        "en en-us en-gb en-au en-ca en-in en-ie en-nz de-ch es-mx ja ja-jp ko ko-kr zh zh-cn";
    const COMMA: &str = "cs cs-cz da da-dk de de-at de-de es es-es fi fi-fi fr fr-be fr-ca fr-fr it it-it \
                         nb nb-no nl nl-be nl-nl pl pl-pl pt pt-br pt-pt ru ru-ru sv sv-se tr tr-tr uk uk-ua";
    let tag = fold(tag).replace('_', "-");
    [(POINT, '.'), (COMMA, ',')]
        .into_iter()
        .find_map(|(tags, mark)| tags.split(' ').contains(&tag.as_str()).then_some(mark))
        .ok_or_else(|| {
            "its decimal mark is not known\nhint: set decimalSeparator instead".to_owned()
        })
}
