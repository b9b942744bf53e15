use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::Verdict;

pub fn report(verdicts: &[Verdict]) -> Result<String, SerializeError> {
    let mut suite = TestSuite::new("evenkeel");
    suite.add_test_cases(verdicts.iter().map(|verdict| {
        let status = verdict.failure.as_ref().map_or_else(TestCaseStatus::success, |failure| {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_message(failure.lines().next().unwrap_or_default().trim()).set_description(failure);
            status
        });
        let mut case = TestCase::new(&verdict.name, status);
        case.set_classname(&verdict.file).set_time(verdict.took);
        case.extra.insert("file".into(), (&verdict.file).into());
        case
    }));
    Report::unnamed().add_test_suite(suite).to_string()
}
