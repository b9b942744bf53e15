//! What each kind of operation costs, worked out from its arguments before it runs.
//!
//! A price may be off by a small factor, but never by one that grows with the arguments. Working it out is charged too.

use std::borrow::Cow;

use minijinja::{Value, tests::is_sameas, value::ValueKind};

use super::{
    Fault, Run,
    convert::{MAP_BYTES, weigh},
    fault::{all, any},
    measure,
};

pub type Price = fn(&Call<'_>) -> Paid;
type Paid = Result<(), Fault>;

/// A value's place in a list that is still growing.
pub const SLOT_BYTES: usize = 48;
/// A small list or string of its own, with its place in another list.
const ITEM_BYTES: usize = 128;

/// The arguments of an operation, with the subject first and any named ones last.
pub struct Call<'a> {
    pub arguments: &'a [Value],
    pub run: &'a Run,
}

impl Call<'_> {
    fn at(&self, position: usize) -> &Value {
        self.arguments.get(position).filter(|value| !value.is_kwargs()).unwrap_or(&Value::UNDEFINED)
    }

    fn named(&self, name: &str) -> Value {
        let named = self.arguments.last().filter(|last| last.is_kwargs());
        named.and_then(|named| named.get_attr(name).ok()).unwrap_or_default()
    }

    fn either(&self, position: usize, name: &str) -> Value {
        Some(self.at(position).clone()).filter(is_given).unwrap_or_else(|| self.named(name))
    }

    fn string(&self, position: usize) -> &str {
        self.at(position).as_str().unwrap_or_default()
    }

    /// The text that an argument stands for where a string is wanted. minijinja prints whatever it is given.
    fn text(&self, position: usize) -> Result<Cow<'_, str>, Fault> {
        let value = self.at(position);
        if let Some(text) = value.as_str() {
            return Ok(text.into());
        }
        self.printed(value)?;
        Ok(if value.is_undefined() { "".into() } else { value.to_string().into() })
    }

    /// Charges for printing a value, and gives the most bytes that this can take.
    fn printed(&self, value: &Value) -> Result<usize, Fault> {
        /// An escaped control character, or a large number's digits against the weight of its node.
        const GROWTH: usize = 6;
        if value.as_object().is_none() {
            return Ok(value.as_str().map_or(32, str::len));
        }
        let bytes = GROWTH * measure(value, self.run)?;
        self.run.hold(2 * bytes).and_then(|()| self.run.steps(bytes / 16)).map(|()| bytes)
    }

    /// Charges for going through a text letter by letter.
    fn spell(&self, text: &str) -> Paid {
        self.run.steps(text.len() / 16)?;
        self.run.steps(if text.is_ascii() { 0 } else { text.len() / 4 })
    }

    /// Charges for a string, which is copied once more to become a value.
    fn make_text(&self, bytes: usize) -> Paid {
        self.run.hold(bytes.saturating_mul(2))
    }

    fn make_items(&self, count: usize, bytes_each: usize) -> Paid {
        self.run.hold(count.saturating_mul(bytes_each))
    }

    /// How many items, keys or letters going through a value gives.
    fn count(&self, value: &Value) -> Result<usize, Fault> {
        self.run.scan(value.as_str().map_or(0, str::len))?;
        Ok(value.len().unwrap_or(0))
    }

    fn each(&self, value: &Value) -> Result<impl Iterator<Item = Value> + use<>, Fault> {
        self.run.steps(self.count(value)? / 2)?;
        Ok(value.try_iter().into_iter().flatten())
    }

    /// Charges for reading a dotted path, or one key, of each item of the subject.
    fn read_attributes(&self, attribute: &Value) -> Paid {
        match attribute.as_str() {
            // Only an index can take longer than its name is long.
            Some(path) if self.spell(path).map(|()| !path.split('.').any(|key| key.parse::<usize>().is_ok()))? => {
                self.run.steps(self.count(self.at(0))?.saturating_mul(1 + path.len() / 8) / 2)
            }
            _ if !is_given(attribute) => Ok(()),
            _ => self.each(self.at(0))?.try_for_each(|item| self.attribute(item, attribute).map(drop)),
        }
    }

    fn attribute(&self, item: Value, attribute: &Value) -> Result<Value, Fault> {
        match attribute.as_str() {
            Some(path) => {
                self.run.steps(path.len() / 16)?;
                path.split('.').try_fold(item, |value, key| member(&value, &path_key(key), self.run))
            }
            None if is_given(attribute) => member(&item, attribute, self.run),
            None => Ok(item),
        }
    }

    /// Charges for comparing each of these keys so many times. Ignoring case copies both sides of each comparison.
    fn order(&self, keys: impl Iterator<Item = Result<Value, Fault>>, times: usize) -> Paid {
        let (mut count, mut total, mut longest) = (0, 0, 0);
        for key in keys {
            let key = key?;
            let weight = measure(&key, self.run)?;
            (count, total, longest) = (count + 1, total + weight, longest.max(key.as_str().map_or(0, str::len)));
        }
        self.run.steps((count + total / 64) * times + count * total.min(longest * times) / 256)
    }
}

fn is_given(value: &Value) -> bool {
    !value.is_undefined() && !value.is_none()
}

fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

fn number(value: &Value) -> usize {
    value.as_usize().unwrap_or(0)
}

fn log(count: usize) -> usize {
    count.max(2).ilog2() as usize
}

/// One part of a dotted path.
pub fn path_key(key: &str) -> Value {
    key.parse::<usize>().map_or_else(|_| Value::from(key), Value::from)
}

/// Charges for comparing a key with those of a map.
pub fn look_up(key: &Value, run: &Run) -> Paid {
    match key.as_object() {
        Some(_) => run.steps(measure(key, run)? / 4),
        None => run.steps(1 + key.as_str().map_or(0, str::len) / 16),
    }
}

/// `value[key]`, or undefined.
pub fn member(value: &Value, key: &Value, run: &Run) -> Result<Value, Fault> {
    look_up(key, run)?;
    match value.kind() {
        _ if key.as_str().is_some() => {}
        ValueKind::String => run.scan(value.as_str().map_or(0, str::len))?,
        ValueKind::Iterable => run.steps(value.len().unwrap_or(0) / 4)?,
        _ => {}
    }
    Ok(value.get_item(key).unwrap_or_default())
}

/// `one == other`, charged as it goes, since most comparisons end at once.
pub fn equal(one: &Value, other: &Value, run: &Run) -> Result<bool, Fault> {
    let (Some(left), Some(right)) = (one.as_object(), other.as_object()) else {
        run.scan(one.as_str().zip(other.as_str()).map_or(0, |(one, other)| one.len().min(other.len())))?;
        return Ok(one == other);
    };
    let _level = run.descend()?;
    if is_sameas(one, other) {
        return Ok(true);
    }
    run.charge(1)?;
    if one.is_tuple() != other.is_tuple() || is_list(one) != is_list(other) {
        return Ok(false);
    }
    let is_as_long = one.len() == other.len();
    // minijinja compares the items before the lengths, and this is also the price of its comparisons.
    if is_list(one) {
        let pairs = left.try_iter().into_iter().flatten().zip(right.try_iter().into_iter().flatten());
        return Ok(all(pairs, |(one, other)| run.charge(1).and_then(|()| equal(&one, &other, run)))? && is_as_long);
    }
    if !is_as_long {
        return Ok(false);
    }
    all(left.try_iter_pairs().into_iter().flatten(), |(key, one)| {
        look_up(&key, run)?;
        right.get_value(&key).map_or(Ok(false), |other| equal(&one, &other, run))
    })
}

/// The same small cost whatever the arguments are.
pub fn fixed(_: &Call<'_>) -> Paid {
    Ok(())
}

/// The operation is our own, and charges as it goes.
pub fn metered(_: &Call<'_>) -> Paid {
    Ok(())
}

pub fn scan(call: &Call<'_>) -> Paid {
    call.run.scan(call.arguments.iter().filter_map(Value::as_str).map(str::len).sum())
}

pub fn letters(call: &Call<'_>) -> Paid {
    call.arguments.iter().filter_map(Value::as_str).try_for_each(|text| call.spell(text))
}

/// Makes a text about as long as its subject.
pub fn reword(call: &Call<'_>) -> Paid {
    let text = call.text(0)?;
    call.spell(&text).and_then(|()| call.make_text(text.len()))
}

/// As [`reword`], byte by byte.
pub fn recode(call: &Call<'_>) -> Paid {
    call.make_text(2 * call.string(0).len())
}

pub fn escape(call: &Call<'_>) -> Paid {
    let text = call.text(0)?;
    call.spell(&text)?;
    let escaped = text.bytes().filter(|byte| b"<>&\"'/".contains(byte)).count();
    call.run.steps(escaped / 4).and_then(|()| call.make_text(text.len() + 5 * escaped))
}

pub fn trim(call: &Call<'_>) -> Paid {
    let (text, characters) = (call.text(0)?, call.text(1)?);
    call.run.hold(4 * characters.len())?;
    call.run.scan(text.len().saturating_mul(1 + characters.len() / 2))?;
    call.make_text(text.len())
}

pub fn affix(call: &Call<'_>) -> Paid {
    let (_, affix) = (call.text(0)?, call.text(1)?);
    call.run.scan(affix.len())
}

/// The methods take a list of strings too.
pub fn affixes(call: &Call<'_>) -> Paid {
    measure(call.at(1), call.run).map(drop)
}

pub fn replace(call: &Call<'_>) -> Paid {
    let (text, old, new) = (call.text(0)?, call.text(1)?, call.text(2)?);
    call.run.steps((text.len() + old.len()) / 16)?;
    let wanted = call.either(3, "count").as_usize().unwrap_or(usize::MAX);
    let found = counted(text.matches(&*old).take(wanted), call.run)?;
    call.make_text(found.saturating_mul(new.len()).saturating_add(text.len()))
}

/// Counts what a search finds, and charges for finding each of them twice.
fn counted(mut found: impl Iterator, run: &Run) -> Result<usize, Fault> {
    found.try_fold(0, |count, _| run.steps(usize::from(count % 4 == 0)).map(|()| count + 1))
}

pub fn split(call: &Call<'_>) -> Paid {
    let (text, wanted) = (call.string(0), call.at(2).as_usize().map_or(usize::MAX, |cuts| cuts.saturating_add(1)));
    letters(call)?;
    let pieces = match call.at(1).as_str() {
        Some(separator) => counted(text.split(separator).take(wanted), call.run)?,
        None => counted(text.split_whitespace().take(wanted), call.run)?,
    };
    call.make_text(text.len()).and_then(|()| call.make_items(pieces, 2 * SLOT_BYTES))
}

pub fn lines(call: &Call<'_>) -> Paid {
    call.make_text(call.string(0).len())?;
    call.make_items(counted(call.string(0).lines(), call.run)?, 2 * SLOT_BYTES)
}

pub fn indent(call: &Call<'_>) -> Paid {
    let (text, width) = (call.text(0)?, call.either(1, "width").as_usize().unwrap_or(4));
    call.make_text(text.len())?;
    let lines = 1 + counted(text.lines(), call.run)?;
    call.run.steps(lines / 2).and_then(|()| call.make_text(lines.saturating_mul(width)))
}

pub fn format(call: &Call<'_>) -> Paid {
    let layout = call.string(0);
    call.run.steps(layout.len() / 2)?;
    // `%(name)s` can print one argument many times.
    let (has_names, fields) = (layout.contains("%("), layout.matches('%').count());
    let sizes = call.arguments.iter().skip(1).map(|argument| call.printed(argument)).sum::<Result<usize, _>>()?;
    let mut bytes = sizes.saturating_mul(if has_names { fields } else { 1 }).saturating_add(layout.len());
    for field in layout.split(|c| c == '%' || has_names && c == ')').skip(1) {
        let flags = field.split(|c: char| !c.is_ascii_digit() && !"#-+ .".contains(c)).next().unwrap_or_default();
        for digits in flags.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()) {
            bytes = bytes.saturating_add(digits.parse().unwrap_or(usize::MAX));
        }
    }
    call.make_text(bytes)?;
    call.run.steps(fields * 10 + bytes / 16)
}

/// Rounding goes through a number's decimal digits, of which there can be a thousand.
pub fn round(call: &Call<'_>) -> Paid {
    let places = call.either(1, "precision").as_i64().unwrap_or(0);
    let is_modest = f64::try_from(call.at(0).clone()).is_ok_and(|number| number.abs() < 1e15);
    call.run.charge(if is_modest && (0..16).contains(&places) { 4 } else { 500 })
}

/// The method: the subject is the separator.
pub fn join(call: &Call<'_>) -> Paid {
    let separator = call.string(0).len();
    call.each(call.at(1))?.try_for_each(|item| {
        call.run.charge(1)?;
        call.make_text(call.printed(&item)? + separator)
    })
}

/// Makes a list of the subject's items.
pub fn list(call: &Call<'_>) -> Paid {
    call.make_items(call.count(call.at(0))?, SLOT_BYTES)
}

pub fn pairs(call: &Call<'_>) -> Paid {
    call.make_items(call.count(call.at(0))?, ITEM_BYTES)
}

pub fn reverse(call: &Call<'_>) -> Paid {
    if call.at(0).as_str().is_some() { reword(call) } else { list(call) }
}

pub fn first(call: &Call<'_>) -> Paid {
    call.run.steps(usize::from(call.at(0).kind() == ValueKind::Map))
}

pub fn last(call: &Call<'_>) -> Paid {
    if matches!(call.at(0).kind(), ValueKind::Seq | ValueKind::String) { Ok(()) } else { list(call) }
}

pub fn key(call: &Call<'_>) -> Paid {
    member(call.at(0), call.at(1), call.run).map(drop)
}

pub fn batch(call: &Call<'_>) -> Paid {
    let (count, size) = (call.count(call.at(0))?, number(call.at(1)).max(1));
    let spare = if is_given(call.at(2)) { size } else { size.min(1024) };
    call.make_items(count.saturating_add(spare), SLOT_BYTES).and_then(|()| call.make_items(count / size, ITEM_BYTES))
}

pub fn columns(call: &Call<'_>) -> Paid {
    list(call).and_then(|()| call.make_items(number(call.at(1)), ITEM_BYTES))
}

pub fn zip(call: &Call<'_>) -> Paid {
    let counts = call.arguments.iter().map(|argument| call.count(argument)).collect::<Result<Vec<_>, _>>()?;
    call.make_items(1 + counts.iter().min().unwrap_or(&0), ITEM_BYTES + counts.len() * SLOT_BYTES)
}

/// Makes one list or map of the items or entries of all its arguments.
pub fn gather(call: &Call<'_>) -> Paid {
    call.run.hold(MAP_BYTES)?;
    for argument in call.arguments {
        call.make_items(call.count(argument)?, SLOT_BYTES)?;
        if argument.kind() == ValueKind::Map {
            call.each(argument)?
                .try_for_each(|key| call.run.hold(ITEM_BYTES).and_then(|()| look_up(&key, call.run)))?;
        }
    }
    Ok(())
}

pub fn map(call: &Call<'_>) -> Paid {
    list(call)?;
    call.run.steps(call.count(call.at(0))?.saturating_mul(call.arguments.len()) / 4)?;
    call.read_attributes(&call.named("attribute"))
}

pub fn select(call: &Call<'_>) -> Paid {
    call.text(1).and_then(|_| list(call))
}

pub fn select_by_attribute(call: &Call<'_>) -> Paid {
    call.text(2).and_then(|_| list(call))?;
    let path = call.text(1)?;
    call.run.scan(path.len()).and_then(|()| call.read_attributes(&Value::from(&*path)))
}

pub fn sum(call: &Call<'_>) -> Paid {
    let (attribute, start) = (call.either(1, "attribute"), call.either(2, "start"));
    if start.as_str().is_none() && !is_list(&start) {
        return call.run.steps(call.count(call.at(0))? / 2).and_then(|()| call.read_attributes(&attribute));
    }
    // Each addition copies what came before, though one of lists only now and then.
    let size = |value: &Value| value.as_str().map_or_else(|| SLOT_BYTES * value.len().unwrap_or(0), str::len);
    let (mut total, share) = (size(&start), if is_list(&start) && !start.is_tuple() { 8 } else { 1 });
    for item in call.each(call.at(0))? {
        total += size(&call.attribute(item, &attribute)?);
        call.run.steps(4).and_then(|()| call.run.scan(total / share))?;
    }
    call.make_text(total)
}

pub fn extreme(call: &Call<'_>) -> Paid {
    let attribute = call.named("attribute");
    call.order(call.each(call.at(0))?.map(|item| call.attribute(item, &attribute)), 1)
}

/// Sorts or tells apart the subject's items by each of these attributes, and may keep a copy of each key.
fn arrange(call: &Call<'_>, attributes: &[Value]) -> Paid {
    let (count, default) = (call.count(call.at(0))?, call.named("default"));
    attributes.iter().try_for_each(|attribute| {
        call.make_items(count, ITEM_BYTES)?;
        let keys = call.each(call.at(0))?.map(|item| {
            let key = Some(call.attribute(item, attribute)?).filter(|key| !key.is_undefined());
            let key = key.unwrap_or_else(|| default.clone());
            call.run.hold(key.as_str().map_or(0, str::len)).map(|()| key)
        });
        call.order(keys, log(count))
    })
}

pub fn sort(call: &Call<'_>) -> Paid {
    let attribute = call.named("attribute");
    let Some(paths) = attribute.as_str() else { return arrange(call, &[attribute]) };
    call.make_items(paths.len(), SLOT_BYTES)?;
    let listed = paths.split(',').map(str::trim).filter(|path| !path.is_empty()).map(Value::from);
    let listed: Vec<_> = listed.collect();
    arrange(call, if listed.is_empty() { std::slice::from_ref(&attribute) } else { &listed })
}

pub fn group(call: &Call<'_>) -> Paid {
    arrange(call, &[call.either(1, "attribute")])
}

pub fn sort_entries(call: &Call<'_>) -> Paid {
    pairs(call)?;
    let (map, by_value) = (call.at(0), call.named("by").as_str() == Some("value"));
    let keys = call.each(map)?.map(|key| if by_value { member(map, &key, call.run) } else { Ok(key) });
    call.order(keys, log(call.count(map)?))
}

pub fn equality(call: &Call<'_>) -> Paid {
    equal(call.at(0), call.at(1), call.run).map(drop)
}

pub fn ordering(call: &Call<'_>) -> Paid {
    match (call.at(0), call.at(1)) {
        (one, other) if one.as_object().is_some() && other.as_object().is_some() => measure(one, call.run).map(drop),
        _ => call.run.scan(call.string(0).len().min(call.string(1).len())),
    }
}

pub fn contains(call: &Call<'_>) -> Paid {
    let (wanted, container) = (call.at(0), call.at(1));
    match container.kind() {
        ValueKind::String => call.run.steps((call.text(0)?.len() + call.string(1).len()) / 32),
        ValueKind::Map => look_up(wanted, call.run),
        _ => {
            let is_wanted = |item| call.run.charge(1).and_then(|()| equal(&item, wanted, call.run));
            any(container.try_iter().into_iter().flatten(), is_wanted).map(drop)
        }
    }
}

pub fn occurrences(call: &Call<'_>) -> Paid {
    match call.at(0).as_str() {
        Some(text) => letters(call).and_then(|()| counted(text.matches(call.string(1)), call.run)).map(drop),
        None => call
            .each(call.at(0))?
            .try_for_each(|item| call.run.charge(1).and_then(|()| equal(&item, call.at(1), call.run).map(drop))),
    }
}

pub fn add(call: &Call<'_>) -> Paid {
    call.make_text(call.string(0).len() + call.string(1).len())?;
    let tuples = call.arguments.iter().filter(|operand| operand.is_tuple());
    call.make_items(tuples.filter_map(Value::len).sum(), SLOT_BYTES)
}

pub fn multiply(call: &Call<'_>) -> Paid {
    [(call.at(0), call.at(1)), (call.at(1), call.at(0))].into_iter().try_for_each(|(repeated, times)| {
        let items = if is_list(repeated) { repeated.len().unwrap_or(0) } else { 0 };
        call.make_items(items.saturating_mul(number(times)), SLOT_BYTES)?;
        call.make_text(repeated.as_str().map_or(0, str::len).saturating_mul(number(times)))
    })
}

pub fn slice(call: &Call<'_>) -> Paid {
    match call.at(0).as_str() {
        // With a step, the letters are first put in a list.
        Some(text) if is_given(call.at(3)) => call.spell(text).and_then(|()| call.make_items(text.len(), 8)),
        Some(text) => call.spell(text).and_then(|()| call.make_text(text.len())),
        None => call.run.steps(call.count(call.at(0))? / 4),
    }
}

/// Makes JSON of each argument, and values of that again.
pub fn convert(call: &Call<'_>) -> Paid {
    call.arguments.iter().try_for_each(|argument| call.run.hold(weigh(argument, call.run)?.memory()))
}

/// Parses JSON or YAML, where one byte can stand for a value or a map.
pub fn parse(call: &Call<'_>) -> Paid {
    let text = call.string(0);
    call.run.steps(text.len() / 8)?;
    let size = |byte| match byte {
        b'{' => 2 * MAP_BYTES,
        b',' | b'[' | b':' => ITEM_BYTES,
        _ => 2,
    };
    call.run.hold(text.bytes().map(size).sum())
}

pub fn parse_yaml(call: &Call<'_>) -> Paid {
    let text = call.string(0);
    call.run.steps(50 + text.len() / 2)?;
    let size = |pair: &[u8]| match pair {
        [b':' | b'?', b' ' | b'\t' | b'\r' | b'\n' | b',' | b'"' | b'\''] | [b'"' | b'\'', b':'] | [b'{', _] => {
            2 * MAP_BYTES
        }
        [b',' | b'[', _] | [b'-', b' ' | b'\t' | b'\r' | b'\n'] => 3 * ITEM_BYTES,
        _ => 6,
    };
    call.run.hold(text.as_bytes().windows(2).map(size).sum())
}

/// Makes a part for each word of each string.
pub fn words(call: &Call<'_>) -> Paid {
    call.arguments.iter().filter_map(Value::as_str).try_for_each(|text| {
        call.run.steps(5 + text.len() / 4)?;
        call.make_items(text.len(), 16)
    })
}

pub fn versions(call: &Call<'_>) -> Paid {
    words(call)?;
    call.run.steps(20 + 4 * call.string(1).len()).and_then(|()| call.make_items(call.string(1).len(), ITEM_BYTES))
}

/// Parses TOML, where each part of a dotted key is a table.
pub fn parse_toml(call: &Call<'_>) -> Paid {
    let text = call.string(0);
    call.run.steps(50 + text.len())?;
    let size = |byte| match byte {
        b'{' | b'[' | b'.' => 6 * MAP_BYTES,
        b',' | b'=' => 6 * ITEM_BYTES,
        _ => 8,
    };
    call.run.hold(text.bytes().map(size).sum())
}

pub fn parse_properties(call: &Call<'_>) -> Paid {
    let text = call.string(0);
    call.run.steps(text.len() / 4).and_then(|()| call.make_text(4 * text.len()))?;
    call.make_items(counted(text.split(['\n', '\r']), call.run)?, 3 * ITEM_BYTES)
}

/// The compressor sets up a third of a megabyte, however short the text is.
pub fn compress(call: &Call<'_>) -> Paid {
    let bytes = call.string(0).len();
    call.run.steps(3500 + bytes).and_then(|()| call.make_text(2 * bytes))
}

/// Reads or prints an address for each argument.
pub fn networks(call: &Call<'_>) -> Paid {
    scan(call).and_then(|()| call.run.steps(4 * call.arguments.len()))
}

/// Makes a selector of the second argument, which copies its strings twice.
pub fn selector(call: &Call<'_>) -> Paid {
    call.run.hold(2 * weigh(call.at(1), call.run)?.memory())
}
