//! Reads a `Test` document, whose `$assert` expressions need the compiler.

use crate::{
    definition::{Diagnostic, Document, Finding, Test, TestStep, schema, typed},
    model::FieldPath,
    template::Compiler,
};

/// The test, unless there is a diagnostic.
pub fn read(document: &Document) -> (Option<Test>, Vec<Diagnostic>) {
    let mut typed = typed::<Test>(&document.value, &schema::TEST);
    let steps = typed.value.iter().flat_map(|test| test.spec.steps.iter().enumerate());
    let assertions =
        steps.flat_map(|(index, step)| check_assertions(step, &FieldPath::keys(&["spec", "steps"]).join(index)));
    typed.extend(assertions.chain(typed.value.iter().flat_map(Test::mistakes)).collect());
    let test = typed.value.filter(|_| typed.findings.is_empty());
    (test, document.locate_all(typed.findings))
}

fn check_assertions(step: &TestStep, at: &FieldPath) -> Vec<Finding> {
    const NAMES: [&str; 2] = ["self", "before"];
    let mut compiler = Compiler::default();
    let lists = [
        ("apply", &step.apply),
        ("patch", &step.patch),
        ("patchStatus", &step.patch_status),
        ("delete", &step.delete),
        ("expectAbsent", &step.expect_absent),
        ("expect", &step.expect),
    ];
    for (key, objects) in lists {
        for (index, assertion) in
            objects.iter().enumerate().filter_map(|(index, object)| Some((index, object.assert.as_ref()?)))
        {
            let at = at.join(key).join(index).join("$assert");
            let unknown = compiler
                .expression(assertion, &at)
                .uses
                .reads
                .into_iter()
                .filter(|read| !NAMES.contains(&read.root.as_str()));
            compiler.findings.extend(unknown.map(|read| {
                Finding::error(read.place, format!("unknown name `{}`", read.root)).suggest(&read.root, NAMES)
            }));
            compiler
                .findings
                .extend((key != "expect").then(|| Finding::error(&at, "`$assert` counts only under `expect`")));
        }
    }
    compiler.findings
}
