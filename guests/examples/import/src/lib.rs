//! Saves each message as a script, and asks the embedder whether it is right.

use cohab_guest::{Answer, Request};

wit_bindgen::generate!({ path: "grader.wit" });

fn answer(request: Request) -> Answer {
    std::fs::write("/attempt.sh", request.text)?;
    let is_right = example::grader::grader::check("/attempt.sh")?;
    Ok(if is_right { "right" } else { "wrong" }.into())
}

cohab_guest::agent!(answer);
