//! String operators that search for a regular expression or a substring.

use crate::expression::call::{Call, Function, Named, OPTIONAL, or_null};
use crate::expression::push_checked;
use crate::limits::{check_size, check_string};
use crate::pattern::Groups;
use crate::{ArrayBuilder, Builder, Regex, Result, Value, fail};

const SEARCH: Named =
    Named::new(51103, 31024, &[("input", 31022), ("regex", 31023), ("options", OPTIONAL)]);
const REPLACE: Named =
    Named::new(51751, 51750, &[("input", 51749), ("find", 51748), ("replacement", 51747)]);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::named("$regexMatch", SEARCH, |call| {
        search(call)?.map_or(Ok(false), |(text, regex)| regex.is_match(text)).map(Value::Bool)
    }),
    Function::named("$regexFind", SEARCH, |call| {
        Ok(find(call, 1)?.as_array().map_or(Value::Null, |found| found.at(0).or(Value::Null)))
    }),
    Function::named("$regexFindAll", SEARCH, |call| find(call, usize::MAX)),
    Function::named("$replaceOne", REPLACE, |call| replace(call, 1)),
    Function::named("$replaceAll", REPLACE, |call| replace(call, usize::MAX)),
    Function::fixed("$split", 2, split),
];

fn compile(pattern: &str, options: &str) -> Result<Regex> {
    if pattern.contains('\0') {
        fail!(51109, "regular expression cannot contain an embedded null byte");
    }
    if options.contains('\0') {
        fail!(51110, "regular expression options cannot contain an embedded null byte");
    }
    Regex::new(pattern, options)
        .map_err(|error| if error.code() == 51091 { error.with_code(51111) } else { error })
}

/// The text and the pattern, unless either is null.
fn search<'a>(call: Call<'a>) -> Result<Option<(&'a str, Regex)>> {
    let regex = call.prepared(&[1, 2], || {
        let (pattern, options) = (call.get(1)?, call.get(2)?);
        let (pattern, flags) = match pattern {
            Value::Regex(pattern, flags) => (Some(pattern), flags),
            _ if pattern.is_nullish() => (None, ""),
            _ => (Some(call.text(pattern, 51105)?), ""),
        };
        let options = if options.is_nullish() { None } else { Some(call.text(options, 51106)?) };
        if options.is_some() && !flags.is_empty() {
            fail!(
                51107,
                "{}: found regex option(s) specified in both 'regex' and 'option' fields",
                call.name()
            );
        }
        pattern.map(|pattern| compile(pattern, options.unwrap_or(flags))).transpose()
    })?;
    let input = call.get(0)?;
    let text = if input.is_nullish() { None } else { Some(call.text(input, 51104)?) };
    Ok(text.zip(regex))
}

fn texts(groups: Groups, text: &str) -> impl Iterator<Item = Option<&str>> {
    groups.into_iter().map(|group| text.get(group?))
}

fn find(call: Call, most: usize) -> Result<Value> {
    let mut out = ArrayBuilder::new();
    let Some((text, regex)) = search(call)? else { return call.scope.array(out) };
    let (mut offset, mut characters) = (0, 0);
    for (step, found) in regex.find_all(text).take(most).enumerate() {
        call.scope.context.poll(step)?;
        let (whole, groups) = found?;

        characters += text.get(offset..whole.start).unwrap_or_default().chars().count();
        offset = whole.start;
        out.document(|found: &mut Builder| {
            found.push("match", text.get(whole)).push("idx", characters as i32);
            found.array("captures", |all| {
                texts(groups, text).try_for_each(|group| push_checked(all, group.into()))
            })
        })?;
        check_size(out.len())?;
    }
    call.scope.array(out)
}

/// Calls `visit` with the text before each match of the second argument, and the match's groups.
/// Returns the text after the last.
fn cut<'t>(
    call: Call,
    text: &'t str,
    separator: Value,
    most: usize,
    mut visit: impl FnMut(&'t str, &mut dyn Iterator<Item = Option<&'t str>>) -> Result<()>,
) -> Result<&'t str> {
    let mut start = 0;
    if let Value::Regex(pattern, options) = separator {
        let regex = call.prepared(&[1], || compile(pattern, options))?;
        for (step, found) in regex.find_all(text).take(most).enumerate() {
            call.scope.context.poll(step)?;
            let (whole, groups) = found?;

            visit(text.get(start..whole.start).unwrap_or_default(), &mut texts(groups, text))?;
            start = whole.end;
        }
    } else {
        for (at, found) in text.match_indices(separator.as_str().unwrap_or_default()).take(most) {
            visit(&text[start..at], &mut std::iter::empty())?;
            start = at + found.len();
        }
    }
    Ok(&text[start..])
}

fn check_separator(call: Call, separator: Value, code: i32) -> Result<()> {
    let is_valid =
        matches!(separator, Value::String(_) | Value::Regex(..)) || separator.is_nullish();
    call.need(is_valid.then_some(()), code, "a string or a regular expression", separator)
}

fn replace(call: Call, most: usize) -> Result<Value> {
    let [input, wanted, replacement] = call.first()?;
    let text = |value: Value<'_>, code| {
        if value.is_nullish() {
            Ok(())
        } else {
            call.need(value.as_str(), code, "a string", value).map(drop)
        }
    };
    text(input, 10503904)?;
    check_separator(call, wanted, 10503901)?;
    text(replacement, 10503902)?;
    let (Some(input), Some(replacement)) = (input.as_str(), replacement.as_str()) else {
        return Ok(Value::Null);
    };
    let mut out = String::new();
    let rest = cut(call, input, or_null!(wanted), most, |before, _| {
        out.extend([before, replacement]);
        check_string(out.len())
    })?;
    call.scope.string(&(out + rest))
}

fn split(call: Call) -> Result<Value> {
    let [input, separator] = call.first()?;
    let separator = or_null!(separator);
    let input = call.text(or_null!(input), 40085)?;
    check_separator(call, separator, 10503900)?;
    if separator.as_str() == Some("") {
        fail!(40087, "$split requires a non-empty separator");
    }
    let mut out = ArrayBuilder::new();
    let rest = cut(call, input, separator, usize::MAX, |before, groups| {
        let mut pieces = [before].into_iter().chain(groups.map(Option::unwrap_or_default));
        pieces.try_for_each(|piece| push_checked(&mut out, piece.into()))
    })?;
    out.push(rest);
    call.scope.array(out)
}
