/// A message to this agent.
///
/// ```
/// use cohab_guest::{Answer, Request};
///
/// fn answer(request: Request) -> Answer {
///     let sender = request.sender.as_deref().unwrap_or("the owner");
///     Ok(format!("{sender} said {}", request.text))
/// }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// What the sender said.
    pub text: String,
    /// The guest that sent it, or `None` for the sandbox's owner.
    pub sender: Option<String>,
}

/// An agent's reply. After an error the sender gets its text, and the agent lives on.
///
/// ```
/// fn double(text: &str) -> cohab_guest::Answer {
///     Ok((2.0 * text.parse::<f64>()?).to_string())
/// }
///
/// assert_eq!(double("21").unwrap(), "42");
/// assert!(double("many").is_err());
/// ```
pub type Answer = Result<String, Box<dyn std::error::Error>>;

/// What [`agent!`](crate::agent!) exports. Every `FnMut(Request) -> Answer` is one.
///
/// ```no_run
/// use cohab_guest::{Answer, Handler, Request};
///
/// #[derive(Default)]
/// struct Transcript(Vec<String>);
///
/// impl Handler for Transcript {
///     fn handle(&mut self, request: Request) -> Answer {
///         self.0.push(request.text);
///         Ok(self.0.join("\n"))
///     }
/// }
///
/// cohab_guest::agent!(Transcript::default());
/// ```
pub trait Handler {
    /// Answers one message.
    fn handle(&mut self, request: Request) -> Answer;
}

impl<F: FnMut(Request) -> Answer> Handler for F {
    fn handle(&mut self, request: Request) -> Answer {
        self(request)
    }
}
