//! Compiles `inputs`.

use super::Builder;
use crate::program::{Api, Input, Pick, Reuse, fit, reads::Subject};
use crate::{
    definition::{self as written, Finding, Level, Place},
    model::{FieldPath, Kind, Selector, Shape},
    template::Group,
};
use serde_json::Value;

impl Builder {
    pub(super) fn input(&mut self, input: &written::Input, at: &FieldPath, parent: Option<&Kind>) -> Input {
        let lists = usize::from(input.for_each.is_some()) + usize::from(input.selector.is_some());
        self.declare(Group::Inputs, &input.id, Place::value(&at.join("id")), Subject { kind: None, lists });
        let for_each = self.for_each(&input.for_each, at);
        if input.api_version.is_some() == input.group.is_some() {
            self.report(
                Finding::error(at, "an input needs either `apiVersion` or `group`")
                    .hint("for example `apiVersion: v1`"),
            );
        }
        if input.name.is_some() == input.selector.is_some() {
            self.report(
                Finding::error(at, "an input needs either `name` or `selector`").hint("`selector: {}` reads all"),
            );
        }
        let built = Input {
            id: input.id.clone(),
            api: match (&input.api_version, &input.group) {
                (None, Some(group)) => Api::Group(self.text(group, at, "group")),
                (version, _) => Api::Version(self.text(version.as_deref().unwrap_or("v1"), at, "apiVersion")),
            },
            kind: self.text(&input.kind, at, "kind"),
            namespace: input.namespace.as_ref().map(|namespace| self.text(namespace, at, "namespace")),
            pick: match &input.selector {
                Some(selector) => self.selector(&selector.to_value(), &at.join("selector")),
                None => Pick::Name(self.text(input.name.as_deref().unwrap_or_default(), at, "name")),
            },
            skips_errors: self.skips_errors(input.on_error, for_each.is_some(), at),
            for_each,
            optional: input.optional,
            reuse: Reuse::default(),
        };
        if input.name.is_some() && input.namespace.as_deref() == Some("*") {
            self.report(Finding::error(
                &at.join("namespace"),
                "`'*'` goes with `selector`; a name needs one namespace",
            ));
        }
        let kind = built.literal_kind().and_then(|name| self.kind(&name, at));
        self.check_namespace(kind.as_deref(), input.namespace.is_some(), parent, at);
        self.subjects.insert((Group::Inputs, input.id.clone()), Subject { kind, lists });
        built
    }

    fn selector(&mut self, written: &Value, at: &FieldPath) -> Pick {
        use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
        let (template, mut findings) = (self.template(written, at), vec![]);
        fit::template(&template, &Shape::of::<LabelSelector>(), at, &mut findings);
        let literal = !written.to_string().contains('$');
        let parsed = serde_json::from_value::<LabelSelector>(written.clone()).ok().filter(|_| literal);
        findings.extend(parsed.and_then(|parsed| Selector::new(&parsed).err()).map(|why| Finding::error(at, why)));
        findings.into_iter().for_each(|finding| self.report(finding.level(Level::Error)));
        Pick::Selector { template, literal }
    }
}
