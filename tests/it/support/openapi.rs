//! Checks exchanges against GitHub's published description of its REST API.

use serde_json::Value;

use super::{
    offline::tools,
    web_server::{Answer, Asked},
};

pub struct Description(Value);

#[derive(Clone, Copy, PartialEq)]
enum Fields {
    AllRequired,
    /// The stand-in sends only what `loops` reads.
    Some,
}

impl Description {
    pub fn load() -> Self {
        let bytes = fs_err::read(tools().join("openapi/api.github.com.json"));
        Self(serde_json::from_slice(&bytes.expect("run .ci/install-forge-tools")).unwrap())
    }

    /// What is wrong with an exchange.
    pub fn faults(&self, asked: &Asked, answer: &Answer) -> Vec<String> {
        let at = format!("{} {}", asked.method, asked.target);
        let Some(operation) = self.operation(asked) else { return vec![format!("{at}: unknown")] };
        let mut faults = Vec::new();
        let parameters = items(&operation["parameters"]).map(|parameter| self.resolve(parameter));
        let parameters: Vec<_> =
            parameters.filter(|parameter| parameter["in"] == "query").collect();
        for (name, text) in asked.query() {
            let value = text.parse::<u64>().map_or(Value::from(text), Value::from);
            let parameter = parameters.iter().find(|parameter| parameter["name"] == name);
            let schema = parameter.map_or(&Value::Null, |parameter| &parameter["schema"]);
            faults.extend(self.mismatches(schema, &value, Fields::AllRequired, &name));
        }
        if !asked.json().is_null() {
            let schema = &self.content(&operation["requestBody"])["schema"];
            faults.extend(self.mismatches(schema, &asked.json(), Fields::AllRequired, "request"));
        }
        let schema = &self.content(&operation["responses"][answer.status.to_string()])["schema"];
        let body = serde_json::from_slice(&answer.body).unwrap();
        faults.extend(self.mismatches(schema, &body, Fields::Some, "response"));
        faults.into_iter().map(|fault| format!("{at}: {fault}")).collect()
    }

    /// The successful answer that the description gives as its example.
    pub fn example(&self, asked: &Asked) -> Answer {
        let (status, response) =
            self.operation(asked).unwrap()["responses"].as_object().unwrap().iter().next().unwrap();
        let example = self.content(response)["examples"].as_object().unwrap().values().next();
        Answer::json(status.parse().unwrap(), &self.resolve(example.unwrap())["value"])
    }

    fn operation(&self, asked: &Asked) -> Option<&Value> {
        // Enterprise Server puts `/api/v3` or `/api/uploads` in front.
        let segments = &asked.segments()[2..];
        let fits = |template: &str| {
            let parts: Vec<_> = template.split('/').skip(1).collect();
            parts.len() == segments.len()
                && parts
                    .iter()
                    .zip(segments)
                    .all(|(part, own)| part == own || part.starts_with('{'))
        };
        let paths = self.0["paths"].as_object()?.iter().filter(|(template, _)| fits(template));
        paths
            .min_by_key(|(template, _)| template.matches('{').count())?
            .1
            .get(asked.method.to_lowercase())
    }

    fn content<'a>(&'a self, message: &'a Value) -> &'a Value {
        &self.resolve(message)["content"]["application/json"]
    }

    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        node["$ref"].as_str().map_or(node, |path| self.resolve(self.0.pointer(&path[1..]).unwrap()))
    }

    fn mismatches(&self, schema: &Value, value: &Value, fields: Fields, at: &str) -> Vec<String> {
        let schema = self.resolve(schema);
        if schema.is_null() {
            return vec![format!("{at} is not described")];
        }
        if value.is_null() && schema["nullable"] == true {
            return Vec::new();
        }
        let choices = items(&schema["oneOf"]).chain(items(&schema["anyOf"]));
        let choices = choices.map(|choice| self.mismatches(choice, value, fields, at));
        if let Some(closest) = choices.min_by_key(Vec::len) {
            return closest;
        }
        let is_listed = schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value));
        match (schema["type"].as_str(), value) {
            (Some("object"), Value::Object(own)) => {
                let required = items(&schema["required"]).filter_map(Value::as_str);
                let lacking = required
                    .filter(|name| fields == Fields::AllRequired && !own.contains_key(*name));
                let wrong = own.iter().flat_map(|(name, value)| {
                    self.mismatches(
                        &schema["properties"][name],
                        value,
                        fields,
                        &format!("{at}.{name}"),
                    )
                });
                lacking.map(|name| format!("{at} lacks {name}")).chain(wrong).collect()
            }
            (Some("array"), Value::Array(own)) => own
                .iter()
                .flat_map(|item| self.mismatches(&schema["items"], item, fields, at))
                .collect(),
            (Some("string"), Value::String(_))
            | (Some("integer"), Value::Number(_))
            | (Some("boolean"), Value::Bool(_))
                if is_listed =>
            {
                Vec::new()
            }
            _ => vec![format!("{at} cannot be {value}")],
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
