use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, LazyLock},
};

use serde_json::Value;

use super::{FieldPath, Step, items};

/// The structure that a JSON Schema or an OpenAPI schema describes, without its value rules.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Any,
    /// A string; one of these, unless there are none.
    Text(Vec<String>),
    /// A string of base64.
    Bytes,
    Integer,
    Number,
    Boolean,
    /// A string or a number.
    Scalar,
    Quantity,
    List(Arc<Shape>),
    Record {
        fields: BTreeMap<String, Field>,
        /// The shape of every other key, if other keys are allowed.
        others: Option<Arc<Shape>>,
    },
    Either(Vec<Arc<Shape>>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub shape: Arc<Shape>,
    pub required: bool,
    pub default: Option<Value>,
}

impl Shape {
    pub fn from_schema(schema: &Value) -> Self {
        Arc::unwrap_or_clone(Reader { root: schema, named: HashMap::new(), has_enums: true }.read(schema))
    }

    /// For a schema within a server's OpenAPI document. Its enums are left out, since the server takes more than they list.
    pub fn published(root: &Value, schema: &Value) -> Self {
        Arc::unwrap_or_clone(Reader { root, named: HashMap::new(), has_enums: false }.read(schema))
    }

    pub fn of<T: schemars::JsonSchema>() -> Self {
        Self::from_schema(schemars::schema_for!(T).as_value())
    }

    pub fn metadata() -> Arc<Self> {
        static METADATA: LazyLock<Arc<Shape>> = LazyLock::new(|| Arc::new(Shape::of::<kube::core::ObjectMeta>()));
        METADATA.clone()
    }

    /// Adds `apiVersion`, `kind` and `metadata`, which a CRD's schema need not spell out.
    pub fn with_object_metadata(mut self) -> Self {
        if let Self::Record { fields, .. } = &mut self {
            let text = Arc::new(Self::Text(vec![]));
            for (key, shape) in [("apiVersion", text.clone()), ("kind", text), ("metadata", Self::metadata())] {
                fields.insert(key.to_owned(), Field { shape, required: false, default: None });
            }
        }
        self
    }

    /// The shape one step down, or `None` if nothing can be there.
    pub fn step(&self, step: &Step) -> Option<&Self> {
        match (self, step) {
            (Self::Any | Self::Either(_), _) => Some(&Self::Any),
            (Self::List(item), Step::Index(_)) => Some(item),
            (_, Step::Key(key)) => self.field(key),
            _ => None,
        }
    }

    pub fn field(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Any | Self::Either(_) => Some(&Self::Any),
            Self::Record { fields, others } => fields.get(key).map(|field| &*field.shape).or(others.as_deref()),
            _ => None,
        }
    }

    pub fn item(&self) -> &Self {
        self.step(&Step::Index(0)).unwrap_or(&Self::Any)
    }

    pub fn field_names(&self) -> Vec<&str> {
        match self {
            Self::Record { fields, .. } => fields.keys().map(String::as_str).collect(),
            _ => vec![],
        }
    }

    /// Whether the value has the right type. What it holds is not looked at.
    pub fn admits(&self, value: &Value) -> bool {
        match self {
            Self::Any => true,
            Self::Text(_) | Self::Bytes => value.is_string(),
            Self::Integer => value.is_i64() || value.is_u64(),
            Self::Number => value.is_number(),
            Self::Boolean => value.is_boolean(),
            Self::Scalar | Self::Quantity => value.is_string() || value.is_number(),
            Self::List(_) => value.is_array(),
            Self::Record { .. } => value.is_object(),
            Self::Either(options) => options.iter().any(|option| option.admits(value)),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Any => "anything",
            Self::Text(_) | Self::Bytes => "a string",
            Self::Integer => "an integer",
            Self::Number => "a number",
            Self::Boolean => "a boolean",
            Self::Scalar => "a string or a number",
            Self::Quantity => "a quantity",
            Self::List(_) => "a list",
            Self::Record { .. } => "a map",
            Self::Either(options) => return options.iter().map(|one| one.describe()).collect::<Vec<_>>().join(" or "),
        }
        .to_owned()
    }

    pub fn describe_value(value: &Value) -> &'static str {
        match value {
            Value::Null => "nothing",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::Array(_) => "a list",
            Value::Object(_) => "a map",
        }
    }

    /// Drops the fields that the API server would prune, and notes where they were.
    pub fn prune(&self, value: &mut Value, at: &FieldPath, pruned: &mut Vec<FieldPath>) {
        match (self, value) {
            (Self::Record { .. }, Value::Object(map)) => map.retain(|key, inner| {
                match self.field(key) {
                    Some(shape) if inner.is_object() || inner.is_array() => shape.prune(inner, &at.join(key), pruned),
                    Some(_) => {}
                    None => pruned.push(at.join(key)),
                }
                self.field(key).is_some()
            }),
            (Self::List(item), Value::Array(list)) => {
                list.iter_mut().enumerate().for_each(|(index, inner)| item.prune(inner, &at.join(index), pruned));
            }
            _ => {}
        }
    }

    /// Fills in the defaults that the API server would.
    pub fn apply_defaults(&self, value: &mut Value) {
        match (self, value) {
            (Self::Record { fields, .. }, Value::Object(map)) => {
                for (key, default) in fields.iter().filter_map(|(key, field)| Some((key, field.default.as_ref()?))) {
                    map.entry(key).or_insert_with(|| default.clone());
                }
                for (key, inner) in map {
                    self.field(key).unwrap_or(&Self::Any).apply_defaults(inner);
                }
            }
            (Self::List(item), Value::Array(list)) => list.iter_mut().for_each(|inner| item.apply_defaults(inner)),
            _ => {}
        }
    }
}

struct Reader<'a> {
    root: &'a Value,
    named: HashMap<&'a str, Arc<Shape>>,
    has_enums: bool,
}

impl<'a> Reader<'a> {
    fn read(&mut self, schema: &'a Value) -> Arc<Shape> {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.follow(reference);
        }
        if schema["x-kubernetes-int-or-string"] == true {
            return Arc::new(Shape::Scalar);
        }
        let mut types: Vec<_> =
            items(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Value::as_str).collect();
        types.retain(|name| *name != "null");
        let mut options: Vec<_> = types.into_iter().map(|name| Arc::new(self.typed(name, schema))).collect();
        if options.is_empty() {
            let branches = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| items(&schema[key]));
            options = branches.filter(|branch| branch["type"] != "null").map(|branch| self.read(branch)).collect();
        }
        let choices = options
            .iter()
            .map(|option| if let Shape::Text(choices) = &**option { Some(choices.clone()) } else { None });
        match (options.as_slice(), choices.collect::<Option<Vec<_>>>()) {
            ([], _) => Arc::new(Shape::Any),
            ([only], _) => only.clone(),
            (_, Some(choices)) => Arc::new(Shape::Text(choices.concat())),
            _ => Arc::new(Shape::Either(options)),
        }
    }

    fn follow(&mut self, reference: &'a str) -> Arc<Shape> {
        if reference.ends_with(".resource.Quantity") {
            return Arc::new(Shape::Quantity);
        }
        if let Some(known) = self.named.get(reference) {
            return known.clone();
        }
        // A schema that refers to itself finds this placeholder.
        self.named.insert(reference, Arc::new(Shape::Any));
        let shape = self.read(self.root.pointer(reference.trim_start_matches('#')).unwrap_or(&Value::Null));
        self.named.insert(reference, shape.clone());
        shape
    }

    fn typed(&mut self, name: &str, schema: &'a Value) -> Shape {
        match name {
            "string" if schema["format"] == "byte" => Shape::Bytes,
            "string" => {
                let choices = items(&schema["enum"]).iter().chain([&schema["const"]]).filter(|_| self.has_enums);
                Shape::Text(choices.filter_map(Value::as_str).map(str::to_owned).collect())
            }
            "integer" => Shape::Integer,
            "number" => Shape::Number,
            "boolean" => Shape::Boolean,
            "array" => Shape::List(self.read(&schema["items"])),
            "object" if schema["x-kubernetes-embedded-resource"] == true => self.record(schema).with_object_metadata(),
            "object" => self.record(schema),
            _ => Shape::Any,
        }
    }

    fn record(&mut self, schema: &'a Value) -> Shape {
        let mut fields = BTreeMap::new();
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            let required = items(&schema["required"]).iter().any(|name| name == key);
            let default = property.get("default").cloned();
            fields.insert(key.clone(), Field { shape: self.read(property), required, default });
        }
        let others = match &schema["additionalProperties"] {
            Value::Bool(false) => None,
            Value::Null if schema["x-kubernetes-preserve-unknown-fields"] != true && !fields.is_empty() => None,
            other => Some(self.read(other)),
        };
        Shape::Record { fields, others }
    }
}
