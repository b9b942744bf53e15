//! Every operation that a template can use, with its price.
//!
//! Templates run in an environment that holds nothing else, and `check` accepts no other name. So no operation can be
//! reached without paying for it. Operators that are not listed work only on numbers or booleans.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::LazyLock,
};

use minijinja::{
    Environment, Error, ErrorKind, Expression, State, UndefinedBehavior, Value, filters, functions, tests,
    value::{Rest, ValueKind, ValueOrKwargs},
};
use minijinja_contrib::pycompat;

use super::{
    Fault, Run, cidr, encodings, failure, helpers, keys, labels, passwords,
    price::{self, Call, Price},
    properties, toml_text,
    work::run,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Filter,
    Function,
    /// Both a filter and a function.
    Helper,
    Test,
    Method,
    /// Named by an expression over `_0`, `_1` and so on.
    Operator,
}

pub struct Operation {
    pub role: Role,
    pub name: &'static str,
    price: Price,
    code: Code,
}

enum Code {
    /// minijinja's operation of the same role and name.
    Library,
    Expression(Box<Expression<'static, 'static>>),
    /// It runs in the templates' environment, so what it calls in turn is charged too.
    Own(Value),
}

pub const ADD: &str = "_0 + _1";
pub const MULTIPLY: &str = "_0 * _1";
pub const CONTAINS: &str = "_0 in _1";
pub const SLICE: &str = "_0[_1:_2:_3]";

const FROM_LIBRARY: &[(Role, &str, Price)] = &[
    (Role::Filter, "abs", price::fixed),
    (Role::Filter, "attr", price::key),
    (Role::Filter, "batch", price::batch),
    (Role::Filter, "capitalize lower safe title upper", price::reword),
    (Role::Filter, "count length", price::scan),
    (Role::Filter, "dictsort", price::sort_entries),
    (Role::Filter, "e escape", price::escape),
    (Role::Filter, "first", price::first),
    (Role::Filter, "float int", price::letters),
    (Role::Filter, "format", price::format),
    (Role::Filter, "groupby unique", price::group),
    (Role::Filter, "indent", price::indent),
    (Role::Filter, "items", price::pairs),
    (Role::Filter, "last", price::last),
    (Role::Filter, "lines", price::lines),
    (Role::Filter, "list", price::list),
    (Role::Filter, "max min", price::extreme),
    (Role::Filter, "replace", price::replace),
    (Role::Filter, "reverse", price::reverse),
    (Role::Filter, "round", price::round),
    (Role::Filter, "slice", price::columns),
    (Role::Filter, "sort", price::sort),
    (Role::Filter, "split", price::split),
    (Role::Filter, "sum", price::sum),
    (Role::Filter, "trim", price::trim),
    (Role::Filter, "zip", price::zip),
    (Role::Test, "boolean divisibleby escaped even false float int integer mapping", price::fixed),
    (Role::Test, "number odd safe sequence string true", price::fixed),
    (Role::Test, "iterable sameas", price::scan),
    (Role::Test, "lower upper", price::letters),
    (Role::Test, "endingwith startingwith", price::affix),
    (Role::Test, "ge greaterthan gt le lessthan lt < <= > >=", price::ordering),
    (Role::Test, "in", price::contains),
    (Role::Method, "capitalize lower title upper", price::reword),
    (Role::Method, "count", price::occurrences),
    (Role::Method, "endswith startswith", price::affixes),
    (Role::Method, "find isalnum isalpha isascii isdigit islower isnumeric isspace isupper rfind", price::letters),
    (Role::Method, "get", price::key),
    (Role::Method, "items keys values", price::pairs),
    (Role::Method, "join", price::join),
    (Role::Method, "lstrip rstrip strip", price::trim),
    (Role::Method, "replace", price::replace),
    (Role::Method, "split", price::split),
    (Role::Method, "splitlines", price::lines),
];

const OPERATORS: [(&str, Price); 4] =
    [(ADD, price::add), (MULTIPLY, price::multiply), (CONTAINS, price::contains), (SLICE, price::slice)];

pub static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    macro_rules! own {
        ($($role:ident $name:literal => $code:expr, $price:ident;)*) => {[$(Operation {
            role: Role::$role,
            name: $name,
            price: price::$price,
            code: Code::Own(Value::from_function($code)),
        }),*]};
    }
    let own = own! {
        Filter "d" => filters::default, fixed;
        Filter "default" => filters::default, fixed;
        Filter "map" => filters::map, map;
        Filter "reject" => filters::reject, select;
        Filter "rejectattr" => filters::rejectattr, select_by_attribute;
        Filter "select" => filters::select, select;
        Filter "selectattr" => filters::selectattr, select_by_attribute;
        Filter "bool" => helpers::boolean, letters;
        Filter "chain" => helpers::chain, gather;
        Filter "join" => helpers::join, metered;
        Filter "string" => helpers::string, metered;
        Function "dict" => functions::dict, gather;
        Function "fail" => failure::fail, reword;
        Function "range" => functions::range, fixed;
        Test "defined" => tests::is_defined, fixed;
        Test "eq" => tests::is_eq, equality;
        Test "equalto" => tests::is_eq, equality;
        Test "==" => tests::is_eq, equality;
        Test "ne" => tests::is_ne, equality;
        Test "!=" => tests::is_ne, equality;
        Test "filter" => tests::is_filter, fixed;
        Test "match_labels" => labels::match_labels, selector;
        Test "none" => tests::is_none, fixed;
        Test "test" => tests::is_test, fixed;
        Test "undefined" => tests::is_undefined, fixed;
        Helper "b64decode" => helpers::b64decode, recode;
        Helper "b64encode" => helpers::b64encode, recode;
        Helper "bcrypt" => passwords::bcrypt, metered;
        Helper "cidrcontains" => cidr::contains, networks;
        Helper "cidrhost" => cidr::host, networks;
        Helper "cidrnetmask" => cidr::netmask, networks;
        Helper "cidrsubnet" => cidr::subnet, networks;
        Helper "cidrsubnets" => cidr::subnets, networks;
        Helper "condition" => helpers::condition, metered;
        Helper "wait_for" => helpers::wait_for, fixed;
        Helper "dnsname" => helpers::dnsname, words;
        Helper "elapsed" => helpers::elapsed, words;
        Helper "flatten" => helpers::flatten, convert;
        Helper "fromjson" => helpers::fromjson, parse;
        Helper "fromproperties" => properties::fromproperties, parse_properties;
        Helper "fromtoml" => toml_text::fromtoml, parse_toml;
        Helper "fromyaml" => helpers::fromyaml, parse_yaml;
        Helper "gzip" => encodings::gzip, compress;
        Helper "jsonpath" => helpers::jsonpath, metered;
        Helper "kstatus" => helpers::kstatus, metered;
        Helper "match_labels" => labels::match_labels, selector;
        Helper "merge" => helpers::merge, convert;
        Helper "omit" => keys::omit, metered;
        Helper "partition" => helpers::partition, metered;
        Helper "pick" => keys::pick, metered;
        Helper "quantity" => helpers::quantity, words;
        Helper "random_string" => helpers::random_string, metered;
        Helper "regex_match" => helpers::regex_match, metered;
        Helper "regex_replace" => helpers::regex_replace, metered;
        Helper "semver_compare" => helpers::semver_compare, versions;
        Helper "sha256" => helpers::sha256, metered;
        Helper "timeadd" => helpers::timeadd, words;
        Helper "tojson" => helpers::tojson, metered;
        Helper "toproperties" => properties::toproperties, metered;
        Helper "totoml" => toml_text::totoml, metered;
        Helper "toyaml" => helpers::toyaml, metered;
        Helper "urldecode" => encodings::urldecode, reword;
        Helper "urlencode" => encodings::urlencode, metered;
    };
    let from_library = FROM_LIBRARY.iter().flat_map(|&(role, names, price)| {
        names.split(' ').map(move |name| Operation { role, name, price, code: Code::Library })
    });
    let operators = OPERATORS.into_iter().filter_map(|(name, price)| {
        let code = Code::Expression(Box::new(LIBRARY.compile_expression(name).ok()?));
        Some(Operation { role: Role::Operator, name, price, code })
    });
    let mut all: Vec<_> = own.into_iter().chain(from_library).chain(operators).collect();
    all.sort_by_key(|operation| operation.name);
    all
});

/// minijinja as it comes. Its fuel stands behind the prices, should one of them be too low.
static LIBRARY: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut library = Environment::new();
    configure(&mut library);
    library.set_fuel(Some(5_000_000));
    library
});

pub fn configure(environment: &mut Environment<'static>) {
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // Debug information holds the values of variables, and so of Secrets.
    environment.set_debug(false);
}

pub fn find(role: Role, name: &str) -> Option<&'static Operation> {
    let from = OPERATIONS.partition_point(|operation| operation.name < name);
    OPERATIONS[from..].iter().take_while(|operation| operation.name == name).find(|operation| operation.serves_as(role))
}

pub fn names(role: Role) -> impl Iterator<Item = &'static str> {
    OPERATIONS.iter().filter(move |operation| operation.serves_as(role)).map(|operation| operation.name)
}

pub fn register(environment: &mut Environment<'static>) {
    for operation in OPERATIONS.iter() {
        let call =
            move |state: &mut State, arguments: Rest<ValueOrKwargs>| operation.call(state, &arguments.into_values());
        if operation.serves_as(Role::Filter) {
            environment.add_filter(operation.name, call);
        }
        if operation.serves_as(Role::Function) {
            environment.add_function(operation.name, call);
        }
        if operation.serves_as(Role::Test) {
            environment.add_test(operation.name, call);
        }
    }
    environment.set_unknown_method_callback(|state, subject, name, arguments| {
        let method = find(Role::Method, name).ok_or_else(|| Error::from(ErrorKind::UnknownMethod))?;
        method.call(state, &[std::slice::from_ref(subject), arguments].concat())
    });
}

impl Operation {
    fn serves_as(&self, role: Role) -> bool {
        self.role == role || self.role == Role::Helper && matches!(role, Role::Filter | Role::Function)
    }

    pub fn call(&self, state: &mut State, arguments: &[Value]) -> Result<Value, Error> {
        let run = run(state)?;
        let _level = run.descend()?;
        run.steps(if matches!(self.code, Code::Own(_)) { 1 } else { 5 } + arguments.len() / 2)?;
        let scratch = run.scratch();
        (self.price)(&Call { arguments, run: &run })?;
        // minijinja panics on a few arguments, such as items that have no order.
        let result = catch_unwind(AssertUnwindSafe(|| settled(self.perform(state, arguments)?, &run)))
            .unwrap_or_else(|_| Err(Fault::Invalid(format!("`{}` cannot work with these values", self.name)).into()))?;
        scratch.keep(footprint(&result));
        Ok(result)
    }

    fn perform(&self, state: &mut State, arguments: &[Value]) -> Result<Value, Error> {
        match (&self.code, self.role, arguments) {
            (Code::Own(function), ..) => function.call(state, arguments),
            (Code::Expression(code), ..) => code.eval(Value::from_object(Operands(arguments.to_vec()))),
            (Code::Library, Role::Method, [subject, rest @ ..]) => {
                pycompat::unknown_method_callback(&mut LIBRARY.empty_state(), subject, self.name, rest)
            }
            (Code::Library, Role::Test, _) => LIBRARY.empty_state().perform_test(self.name, arguments).map(Value::from),
            (Code::Library, ..) => LIBRARY.empty_state().apply_filter(self.name, arguments),
        }
    }
}

/// The most memory that a result can keep of what was made for it.
pub fn footprint(result: &Value) -> usize {
    if result.as_object().is_some() { usize::MAX } else { result.as_str().map_or(0, str::len) }
}

/// Puts the items of a lazy list in a real one. Else a list could take any time to go through, however short it is.
fn settled(result: Value, run: &Run) -> Result<Value, Error> {
    if result.kind() != ValueKind::Iterable {
        return Ok(result);
    }
    let (promised, mut items) = (result.len().unwrap_or(0), vec![]);
    run.hold(promised.saturating_mul(price::SLOT_BYTES))?;
    items.reserve_exact(promised);
    for item in result.try_iter()?.checked() {
        if items.len() >= promised {
            run.charge(1).and_then(|()| run.hold(price::SLOT_BYTES))?;
        }
        items.push(item?);
    }
    Ok(items.into())
}

#[derive(Debug)]
struct Operands(Vec<Value>);

impl minijinja::value::Object for Operands {
    fn get_value(self: &std::sync::Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &std::sync::Arc<Self>, key: &str) -> Option<Value> {
        self.0.get(key.strip_prefix('_')?.parse::<usize>().ok()?).cloned()
    }
}
