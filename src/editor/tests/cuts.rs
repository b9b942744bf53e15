//! Cuts every example at random places, as typing does, and asks for everything there.

use std::{fs, path::PathBuf};

use super::edited;
use crate::editor::{
    arguments, completion, diagnostics::Board, highlight, hover, navigation, outline, workspace::Workspace,
};

const CUTS_OF_EACH_FILE: usize = 6;

#[test]
fn no_cut_of_an_example_causes_a_panic_or_a_stray_edit() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut random, mut asked, mut answered) = (fastrand::Rng::with_seed(seed), 0, 0);
    let examples = fs::read_dir(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("examples")).unwrap();
    for example in examples.map(|entry| entry.unwrap().path()).collect::<std::collections::BTreeSet<_>>() {
        let mut workspace = Workspace::default();
        workspace.roots = vec![example];
        workspace.scan();
        let files: Vec<_> =
            workspace.buffers().map(|it| (it.uri.clone(), it.name().to_owned(), it.text().to_owned())).collect();
        for (uri, name, text) in files {
            for round in 0..CUTS_OF_EACH_FILE {
                let offset = text.floor_char_boundary(random.usize(..text.len()));
                let line_end = text[offset..].find('\n').map_or(text.len(), |end| offset + end);
                let resumes = [line_end, text.len(), text.ceil_char_boundary(offset + random.usize(..40))][round % 3];
                workspace.put(uri.clone(), 1, &[&text[..offset], &text[resumes..]].concat());
                let buffer = workspace.get(&name).unwrap();
                let items = completion::complete(&workspace, buffer, offset).unwrap_or_default();
                (asked, answered) = (asked + 1, answered + usize::from(!items.is_empty()));
                for item in items {
                    let Some(gen_lsp_types::CompletionItemTextEdit::TextEdit(edit)) = item.text_edit else { continue };
                    assert!((buffer.offset(edit.range.start)..=buffer.offset(edit.range.end)).contains(&offset));
                    assert_eq!(edited(buffer, &[edit]).split('\n').count(), buffer.text().split('\n').count());
                }
                hover::hover(&workspace, buffer, offset);
                arguments::signature_help(&workspace, buffer, offset);
                navigation::definition(&workspace, buffer, offset);
                if round == 0 {
                    outline::outline(&workspace, buffer);
                    highlight::tokens(&workspace, buffer);
                    let mut board = Board::default();
                    board.edited.insert(name.clone());
                    board.check_next(&workspace);
                }
            }
            workspace.put(uri, 1, &text);
        }
    }
    assert!(answered * 3 > asked, "only {answered} of {asked} cuts got an answer");
}
