//! A table's time to live and its tags.

use serde_json::json;

use super::table::alter;
use super::table_parts::ATTRIBUTE_NAME;
use crate::api::{Call, arn_path};
use crate::error::{Result, invalid, invalid_parameter};
use crate::json::Object;
use crate::request;
use crate::request::constraints::{Rule::*, *};
use crate::schema::{Definition, TimeToLive};

const MAX_TAGS: usize = 50;

pub const TAG: Rule = Fields(&[
    ("Key", &[Required, MinLength(1), MaxLength(128)]),
    ("Value", &[Required, MaxLength(256)]),
]);
const RESOURCE: Field = ("ResourceArn", &[Required, MinLength(1), MaxLength(1283)]);
const SPECIFICATION: Field =
    ("TimeToLiveSpecification", &[Required, Fields(&[("Enabled", &[Required]), ATTRIBUTE_NAME])]);

pub fn update_time_to_live(call: &mut Call) -> Result<()> {
    let name = request::table_name(call.request)?;
    check(call.request, &[SPECIFICATION])?;
    let specification = call.request.object_or_empty("TimeToLiveSpecification")?;
    let attribute = specification.text_or_empty("AttributeName")?;
    let enabled = specification.flag("Enabled")? == Some(true);
    let enabled_at = call.api.store.now();
    alter(call, name, |definition, _| {
        definition.time_to_live = match (&definition.time_to_live, enabled) {
            (Some(current), _) if current.attribute != attribute => {
                return Err(invalid!(
                    "TimeToLive is active on a different AttributeName: \
                     current AttributeName is {}",
                    current.attribute
                ));
            }
            (Some(_), true) => return Err(invalid!("TimeToLive is already enabled")),
            (None, false) => return Err(invalid!("TimeToLive is already disabled")),
            _ => enabled.then(|| TimeToLive { attribute: attribute.into(), enabled_at }),
        };
        Ok(())
    })?;
    let applied = json!({ "Enabled": enabled, "AttributeName": attribute });
    call.out.key("TimeToLiveSpecification").tree(&applied);
    Ok(())
}

pub fn describe_time_to_live(call: &mut Call) -> Result<()> {
    let table = call.api.named_table(request::table_name(call.request)?)?;
    call.out.key("TimeToLiveDescription").tree(&match &table.schema().time_to_live {
        Some(rule) => json!({ "TimeToLiveStatus": "ENABLED", "AttributeName": rule.attribute }),
        None => json!({ "TimeToLiveStatus": "DISABLED" }),
    });
    Ok(())
}

pub fn tag(call: &mut Call) -> Result<()> {
    let request = call.request;
    check(request, &[RESOURCE, ("Tags", &[Required, EachElement(&[TAG])])])?;
    alter(call, resource(request)?, |definition, _| add_tags(definition, request)).map(drop)
}

pub fn untag(call: &mut Call) -> Result<()> {
    let request = call.request;
    check(request, &[RESOURCE, ("TagKeys", &[Required])])?;
    let untag = |definition: &mut Definition| {
        for key in request.list_or_empty("TagKeys")? {
            definition.tags.remove(key.text()?);
        }
        Ok(())
    };
    alter(call, resource(request)?, |definition, _| untag(definition)).map(drop)
}

pub fn list_tags(call: &mut Call) -> Result<()> {
    check(call.request, &[RESOURCE])?;
    let table = call.api.named_table(resource(call.request)?)?;
    call.out.key("Tags").objects(&table.schema().tags, |out, (key, value)| {
        out.key("Key").text(key);
        out.key("Value").text(value);
    });
    Ok(())
}

pub fn add_tags(definition: &mut Definition, request: Object) -> Result<()> {
    for tag in request.list_or_empty("Tags")? {
        let tag = tag.object()?;
        definition
            .tags
            .insert(tag.text_or_empty("Key")?.into(), tag.text_or_empty("Value")?.into());
        if definition.tags.len() > MAX_TAGS {
            return Err(invalid_parameter!("Number of Tags exceed the limit of {MAX_TAGS}"));
        }
    }
    Ok(())
}

/// The name of the table that a `ResourceArn` stands for.
fn resource<'a>(request: Object<'a>) -> Result<&'a str> {
    let arn = request.text_or_empty("ResourceArn")?;
    let name = arn_path(arn)?.filter(|name| is_name(name));
    name.ok_or_else(|| invalid!("Invalid TableArn: Invalid ResourceArn provided as input {arn}"))
}
