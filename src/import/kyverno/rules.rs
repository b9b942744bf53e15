//! The generate rules of a ClusterPolicy or a Policy.

use super::{
    child::{Child, Content, Source},
    conditions::preconditions,
    context::{Context, Scope},
    kinds, matching,
    policy::Policy,
};
use crate::{
    definition::Written,
    import::{
        draft::{Choice, Draft},
        expr::Expr,
        loops,
        report::{Refusal, Report, is_blank},
    },
    model::{KindName, Shape},
};

/// All but the first few concern validation, or how Kyverno itself is run.
const SPEC_KEYS: &str = "rules applyRules generateExisting generateExistingOnPolicyUpdate useServerSideApply admission \
    background emitWarning failurePolicy mutateExistingOnPolicyUpdate schemaValidation validationFailureAction \
    validationFailureActionOverrides webhookConfiguration webhookTimeoutSeconds";
const RULE_KEYS: &str = "name match exclude context preconditions generate skipBackgroundRequests reportProperties";
const TARGET_KEYS: [&str; 7] = ["apiVersion", "kind", "namespace", "name", "data", "clone", "cloneList"];

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

/// Where the object comes from. Only `data` means something while it is empty.
fn source_of<'a>(target: Written<'a>, key: &str) -> Option<Written<'a>> {
    target.given(key).filter(|value| key == "data" || !is_blank(*value))
}

pub fn import_rules(policy: &Policy<'_>, rest: &Report) -> Vec<Expr> {
    let report = policy.report;
    let Some(spec) = report.required(policy.document, "spec") else { return vec![] };
    report.allow_only(spec, &words(SPEC_KEYS));
    let (rules, others): (Vec<_>, Vec<_>) =
        report.list(spec, "rules").into_iter().partition(|rule| rule.given("generate").is_some());
    for rule in &others {
        rest.refuse(*rule, "this rule generates nothing and is not imported; keep it in Kyverno");
    }
    if rules.is_empty() && others.is_empty() {
        report.refuse(spec, "the policy has no rules");
    }
    let narrowing = [
        spec.given("applyRules").filter(|it| it.text() != Some("All")),
        spec.at(&["webhookConfiguration", "matchConditions"]),
    ];
    narrowing
        .into_iter()
        .flatten()
        .for_each(|key| report.refuse(key, format!("this `{}` has no equivalent", key.key())));
    let triggers: Vec<_> = rules.iter().map(|rule| matching::trigger_kinds(policy, *rule)).collect();
    let skips = rules.iter().map(|rule| report.flag(rule.get("skipBackgroundRequests")).unwrap_or(true));
    policy.definitions(triggers.concat(), &skips.collect::<Vec<_>>(), |draft| {
        let is_for_it = |kinds: &[KindName]| kinds.iter().any(|kind| kind.id == draft.parent_kind.id);
        rules
            .iter()
            .zip(&triggers)
            .filter(|(_, kinds)| is_for_it(kinds))
            .for_each(|(written, _)| rule(policy, draft, spec, *written));
    })
}

fn rule(policy: &Policy<'_>, draft: &Draft<'_>, spec: Written<'_>, written: Written<'_>) {
    let report = policy.report;
    report.allow_only(written, &words(RULE_KEYS));
    let (Some(name), Some(generate)) = (report.required_text(written, "name"), written.given("generate")) else {
        return;
    };
    let own = ["synchronize", "generateExisting", "orphanDownstreamOnPolicyDelete", "foreach"];
    report.allow_only(generate, &[&TARGET_KEYS[..], &own].concat());
    policy.note_existing(
        generate,
        report.flag(generate.get("generateExisting").or_else(|| spec.get("generateExisting"))),
    );

    let context = Context::new(policy, draft, &[written], None);
    let holds = preconditions(context.scope(), written);
    let applies =
        Expr::all([matching::is_triggered(draft, written)].into_iter().chain(context.needs_of(&holds)).chain([holds]));
    let applies = applies.at(written.location());
    let rule = Rule {
        policy,
        draft,
        name,
        written,
        is_synchronised: report.flag(generate.get("synchronize")).unwrap_or(false),
    };
    let rounds = report.list(generate, "foreach");
    if rounds.is_empty() {
        return rule.targets(generate, None, applies);
    }
    for key in TARGET_KEYS.into_iter().filter_map(|key| source_of(generate, key)) {
        report.refuse(key, format!("`{}` does not go with `foreach`", key.key()));
    }
    for round in rounds {
        if rule.is_synchronised {
            let what = "the object of an element is deleted once that leaves the list or fails a precondition, where \
                Kyverno would keep it; `onDelete: Orphan` prevents that";
            report.note(round, what);
        }
        report.allow_only(round, &[&TARGET_KEYS[..], &["list", "context", "preconditions"]].concat());
        let Some(list) = report.required(round, "list").map(|list| context.scope().jmespath(list, None)) else {
            continue;
        };
        let list = list.as_list();
        // An object that does not match need not have the list.
        let applies = Expr::all([applies.clone()].into_iter().chain(context.needs_of(&list)));
        rule.targets(round, Some(applies.choose(list, Expr::list([]))), true.into());
    }
}

struct Rule<'a> {
    policy: &'a Policy<'a>,
    draft: &'a Draft<'a>,
    name: &'a str,
    written: Written<'a>,
    is_synchronised: bool,
}

/// What is generated, before it is known when and how often.
struct Target {
    kind: KindName,
    name: Expr,
    content: Content,
    source: Option<Source>,
}

impl<'a> Rule<'a> {
    /// `written` is the `generate`, or an item of its `foreach` with its `elements`.
    fn targets(&self, written: Written<'a>, elements: Option<Expr>, applies: Expr) {
        let report = self.policy.report;
        if ["data", "clone", "cloneList"].iter().filter(|key| source_of(written, key).is_some()).count() > 1 {
            return report.refuse(written, "expected only one of `data`, `clone` and `cloneList`");
        }
        let item = |list: &Expr| Expr::name("item", list.shape.item().clone());
        let Some(clone_list) = source_of(written, "cloneList") else {
            let context = self.context(written, elements.as_ref().map(item));
            return match self.single(context.scope(), written) {
                Ok(target) => self.add(&context, written, target, elements, applies),
                Err(why) => report.refuse(written, why),
            };
        };
        report.allow_only(clone_list, &["namespace", "kinds", "selector"]);
        report.required(clone_list, "kinds");
        for kind in report.list(clone_list, "kinds") {
            let pair = Expr::name("item", Shape::Any);
            let context = self.context(written, elements.as_ref().map(|_| pair.field("element")));
            let (kind, namespace, sources) = match self.sources(context.scope(), clone_list, kind) {
                Ok(found) => found,
                Err(why) => return report.refuse(kind, why),
            };
            // `when` has no say over an empty list.
            let is_known = Expr::all(context.needs_of(&sources));
            let (source, for_each) = match &elements {
                Some(elements) => (pair.field("source"), self.pairs(elements, &sources)),
                None => (item(&sources), sources),
            };
            let name = source.path(&["metadata", "name"]);
            let target = Target {
                kind,
                name,
                content: Content::CopyOf(source),
                source: Some(Source { namespace, has_same_name: true.into() }),
            };
            self.add(&context, written, target, Some(is_known.choose(for_each, Expr::list([]))), applies.clone());
        }
    }

    fn context(&self, written: Written<'a>, element: Option<Expr>) -> Context<'a> {
        let holders: Vec<_> = [self.written].into_iter().chain(element.as_ref().map(|_| written)).collect();
        Context::new(self.policy, self.draft, &holders, element)
    }

    fn single(&self, scope: Scope<'_, '_>, written: Written<'_>) -> Result<Target, Refusal> {
        let kind = match (written.text_of("apiVersion"), written.text_of("kind").ok_or("`kind` is missing")?) {
            (Some(api_version), kind) => KindName::new(api_version, kind),
            (None, kind) => kinds::of_pattern(self.policy, kind)?,
        };
        if !kind.is_well_formed() {
            return Err("only an `apiVersion` and a `kind` that are written out have an equivalent".into());
        }
        let name = scope.template(written.given("name").ok_or("`name` is missing")?);
        let Some(clone) = source_of(written, "clone") else {
            let data = scope.template(
                written.given("data").ok_or("without `data`, `clone` or `cloneList`, Kyverno generates nothing")?,
            );
            if data.literal().is_some() || data.is_list() || data.is_text() {
                return Err("`data` is not a map".into());
            }
            return Ok(Target { kind, name, content: Content::Data(data), source: None });
        };
        self.policy.report.allow_only(clone, &["namespace", "name"]);
        let namespace = clone.given("namespace").map(|namespace| scope.template(namespace));
        let wanted = scope.template(clone.given("name").ok_or("`clone` has no `name`")?);
        let has_same_name = name.is_equal_to(&wanted);
        let source = self.draft.input("source", &kind, namespace.clone(), Choice::Named(wanted))?;
        Ok(Target { kind, name, content: Content::CopyOf(source), source: Some(Source { namespace, has_same_name }) })
    }

    fn sources(
        &self,
        scope: Scope<'_, '_>,
        list: Written<'_>,
        kind: Written<'_>,
    ) -> Result<(KindName, Option<Expr>, Expr), Refusal> {
        let kind = kinds::of_pattern(self.policy, kind.text().ok_or("expected a string")?)?;
        let namespace = list.given("namespace").map(|namespace| scope.template(namespace));
        if namespace.is_none() && self.draft.is_namespaced(&kind) != Some(false) {
            return Err("copying from every namespace has no equivalent".into());
        }
        let selector = list.given("selector").map_or_else(|| Expr::map([]), |selector| scope.template(selector));
        let hint = format!("source {}", crate::model::guess_plural(&kind.id.kind));
        let sources = self.draft.input(&hint, &kind, namespace.clone(), Choice::Selected(selector))?;
        Ok((kind, namespace, sources))
    }

    /// Each element with each source.
    fn pairs(&self, elements: &Expr, sources: &Expr) -> Expr {
        let (element, source) = (Expr::name("element", Shape::Any), Expr::name("source", Shape::Any));
        let pair = Expr::record([("element", Some(element.clone())), ("source", Some(source.clone()))]);
        let inner = Expr::list([loops::repeated(&source, sources, pair)]);
        self.draft.var("copies", Expr::list([loops::repeated(&element, elements, inner)]))
    }

    fn add(&self, context: &Context<'_>, written: Written<'_>, target: Target, for_each: Option<Expr>, applies: Expr) {
        let Target { kind, name, content, source } = target;
        let namespace = written.given("namespace").map(|namespace| context.scope().template(namespace));
        if namespace.is_none() && self.draft.is_namespaced(&kind) == Some(true) {
            self.policy.report.refuse(written, "`namespace` is missing");
        }
        let holds = if written.key() == "generate" { true.into() } else { preconditions(context.scope(), written) };
        let (Content::Data(body) | Content::CopyOf(body)) = &content;
        let needs = context.needs_of(&Expr::list([body.clone(), name.clone()].into_iter().chain(namespace.clone())));
        let when = Expr::all([applies].into_iter().chain(context.needs_of(&holds)).chain([holds]).chain(needs));
        let id = if source_of(written, "cloneList").is_some() {
            format!("{} {}", self.name, kind.id.kind)
        } else {
            self.name.to_owned()
        };
        let is_synchronised = self.is_synchronised;
        let child = Child {
            at: written.location(),
            id,
            when,
            for_each,
            is_synchronised,
            kind,
            namespace,
            name,
            content,
            source,
        };
        self.policy.add(child, written);
    }
}
