//! What people say reaches the next prompt.

use super::project::{FIX, MATCH, Project, assert_holds, check, failing_tests, usual};

#[test]
fn revise_resumes_the_branch_on_top_of_the_reviewer_s_commits() {
    let project = Project::new(&usual(), FIX);
    project.run("fix", "ok");
    project.commit_in_lane("alpha", "echo mine >reviewer");
    project.about("alpha", &["inbox", "revise", "ID", "Mention it in the README."]).ok();
    project.play("executor", "echo Alpha works. >>README.md");
    assert_eq!(project.tick()[0]["outcome"], "ok");
    assert_holds(&project.last_prompt("executor"), "Mention it in the README.");
    let files =
        project.sh(&format!("git diff --name-only main...{}", project.field("alpha", "branch")));
    assert_eq!(files, "README.md\nreviewer\nsrc/alpha");
    assert_eq!(project.standing("alpha"), "review passed");
}

#[test]
fn an_answer_unblocks_the_entry_that_asked() {
    let project =
        Project::new(&usual(), "loops report question --key unit --title 'Cents or dollars?'");
    project.run("fix", "blocked");
    project.about("unit", &["inbox", "answer", "ID", "Always cents."]).ok();
    project.play("executor", FIX);
    assert_eq!(project.tick()[0]["outcome"], "ok");
    assert_holds(&project.last_prompt("executor"), "\"Cents or dollars?\": Always cents.");
    assert_eq!(project.standing("alpha"), "review passed");
}

#[test]
fn a_rejection_mutes_its_key_and_teaches_the_next_entry() {
    let project = Project::new(&format!("{}\n{}", failing_tests(), check(MATCH)), FIX);
    project.run("fix", "ok");
    project.about("alpha", &["inbox", "reject", "ID", "--reason", "Never hard-code it."]).ok();
    project.run("fix", "ok");
    let prompt = project.last_prompt("executor");
    assert_holds(&prompt, "key: beta");
    assert_holds(&prompt, "Never hard-code it.");
    assert_eq!(project.field("alpha", "status"), "rejected");
}
