//! `table` and `timetable`.

use matgpu_core::{Error, ErrorKind, Result};

use super::calendar::Step;
use super::times::{Stored, Times};
use crate::Fields;
use crate::objects::decoder::{Decoder, Members, unexpected};
use crate::objects::{Fault, Form, Item, Native};

/// What a table has besides its columns.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TableHeader {
    /// The number of rows, and of columns without the row times.
    pub shape: [usize; 2],
    /// Whether it is a timetable, whose first column is its row times.
    pub has_row_times: bool,
    /// One for each row, if they have names.
    pub row_names: Option<Vec<String>>,
    /// That of the whole table.
    pub description: String,
    /// One for each column, or none at all.
    pub units: Vec<String>,
    /// One for each column, or none at all.
    pub descriptions: Vec<String>,
}

pub(super) fn table(decoder: Decoder, properties: &Members) -> Result<Item> {
    let rows = match decoder.resolve(properties.get("nrows"))? {
        Item::Empty => 0,
        rows => decoder.count(rows)?,
    };
    let row_names = Some(decoder.texts(properties.get("rownames"))?).filter(|own| !own.is_empty());
    if let Some(count) = row_names.as_ref().map(Vec::len).filter(|&count| count != rows) {
        return Err(Error::corrupt(format!("it has {rows} rows, but {count} row names")));
    }
    let columns = columns(decoder, properties.get("varnames"), properties.get("data"))?;
    let notes = decoder.fields(properties.get("props"))?;
    let header = TableHeader {
        shape: [rows, columns.len()],
        has_row_times: false,
        row_names,
        description: or_default(decoder.text(notes.get("Description")))?,
        units: for_each_column(decoder, notes.get("VariableUnits"), columns.len())?,
        descriptions: for_each_column(decoder, notes.get("VariableDescriptions"), columns.len())?,
    };
    Ok(Item::object("table", Form::Table(header), columns, Some(properties.get("props"))))
}

pub(super) fn timetable(decoder: Decoder, mut saved: Members) -> Result<Item> {
    let rows = decoder.count(saved.get("numRows"))?;
    let mut columns = columns(decoder, saved.get("varNames"), saved.get("data"))?;
    let with_times = |name| {
        let mut texts = for_each_column(decoder, saved.get(name), columns.len())?;
        texts.splice(..0, (!texts.is_empty()).then(String::new));
        Ok::<_, Error>(texts)
    };
    let description = decoder.fields(saved.get("arrayProps")).map(|own| own.get("Description"));
    let header = TableHeader {
        shape: [rows, columns.len()],
        has_row_times: true,
        row_names: None,
        description: or_default(description.and_then(|text| decoder.text(text)))?,
        units: with_times("varUnits")?,
        descriptions: with_times("varDescriptions")?,
    };
    let times = match decoder.resolve(saved.get("rowTimes"))? {
        rule @ Item::Container(_) => match regular_times(decoder, rule, rows, &columns) {
            Ok(times) => Item::native(times),
            Err(error) if Fault::is_of_file(&error) => Item::Failed("datetime", error),
            Err(error) => return Err(error),
        },
        times => times,
    };
    let name = decoder.texts(saved.get("dimNames"))?.into_iter().next();
    columns.insert(0, (name.unwrap_or_else(|| "Time".to_owned()), times));

    saved.0.retain(|(name, _)| name != "data");
    let (names, values): (_, Vec<_>) = saved.0.into_iter().unzip();
    let notes = Item::container(&[1, 1], Some(Fields::new(None, names)), values, None);
    Ok(Item::object("timetable", Form::Table(header), columns, Some(notes)))
}

fn columns(decoder: Decoder, names: Item, data: Item) -> Result<Vec<(String, Item)>> {
    let (names, data) = (decoder.texts(names)?, decoder.cells(data)?);
    if names.len() != data.len() {
        let (columns, names) = (data.len(), names.len());
        return Err(Error::corrupt(format!(
            "it has {columns} columns, but {names} names for them"
        )));
    }
    Ok(names.into_iter().zip(data).collect())
}

fn for_each_column(decoder: Decoder, texts: Item, count: usize) -> Result<Vec<String>> {
    let texts = or_default(decoder.texts(texts))?;
    Ok(if texts.len() == count { texts } else { Vec::new() })
}

/// Notes change their form between releases, and the path `.Properties` gives them in any.
fn or_default<T: Default>(note: Result<T>) -> Result<T> {
    note.or_else(|error| if Fault::is_of_file(&error) { Ok(T::default()) } else { Err(error) })
}

/// Row times that are stored as an origin and a step or a rate.
fn regular_times(
    decoder: Decoder,
    rule: Item,
    rows: usize,
    columns: &[(String, Item)],
) -> Result<Native> {
    let has_rows = |(_, column): &(_, Item)| matches!(column, Item::Array(array) if array.shape[0] == rows && array.len() > 0);
    let most = decoder.access.limits.values;
    if rows > most && !columns.iter().any(has_rows) {
        let message = format!("it has more than the limit of {most} rows without numbers in them");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    decoder.keep(rows, 2 * Stored::BYTES_EACH)?;
    let rule = decoder.fields(rule)?;
    let (class, origin) = object(decoder, rule.get("origin"))?;
    let (origin, wrap): (_, fn(Times) -> Native) = match class.as_str() {
        "datetime" => (Stored::datetime(decoder, &origin)?, Native::Datetime),
        "duration" => (Stored::duration(decoder, &origin)?, Native::Duration),
        _ => return Err(unexpected("a start time")),
    };
    let [start] = origin.milliseconds[..] else { return Err(unexpected("one start time")) };
    let correction = origin.corrections.first().copied().unwrap_or(0.0);
    let evenly = |offset: &dyn Fn(f64) -> f64| {
        let offset = |row| correction + if row == 0 { 0.0 } else { offset(row as f64) };
        let corrections = (0..rows).map(offset).collect();
        let (shape, zone) = ([rows, 1].into(), origin.zone.clone());
        Ok(wrap(Stored { shape, milliseconds: vec![start; rows], corrections, zone }.decode()))
    };
    if decoder.flag(rule.get("specifiedAsRate"))? {
        let rate: f64 = decoder.number(rule.get("sampleRate"))?;
        return evenly(&|row| row * 1e3 / rate);
    }
    match object(decoder, rule.get("stepSize"))? {
        (class, step) if class == "duration" => {
            let step: f64 = decoder.number(step.get("millis"))?;
            evenly(&|row| row * step)
        }
        (class, _) if class == "calendarDuration" && !start.is_finite() => evenly(&|_| 0.0),
        (class, step) if class == "calendarDuration" => {
            let parts = decoder.fields(step.get("components"))?;
            let part = |name| decoder.number(parts.get(name));
            let step = Step {
                months: part("months")?,
                days: part("days")?,
                milliseconds: part("millis")?,
            };
            let origin = origin.decode();
            let times = step.times(origin.microseconds()[0], origin.time_zone(), rows)?;
            let zone = origin.time_zone().map(String::from);
            Ok(wrap(Times::new(&[rows, 1], times.into_iter(), zone)))
        }
        _ => Err(unexpected("a time step")),
    }
}

/// The class and the properties of one object.
fn object(decoder: Decoder, item: Item) -> Result<(String, Members)> {
    let item @ Item::Object { id, .. } = decoder.resolve(item)? else {
        return Err(unexpected("a time"));
    };
    Ok((decoder.class_of(&item).unwrap_or_default(), decoder.properties(id)?))
}
