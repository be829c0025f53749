/// A message to this agent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// What the sender said.
    pub text: String,
    /// The guest that sent it, or `None` for the sandbox's owner.
    pub sender: Option<String>,
}

/// An agent's reply. After an error the sender gets its text, and the agent lives on.
pub type Answer = Result<String, Box<dyn std::error::Error>>;

/// What [`agent!`](crate::agent!) exports. Every `FnMut(Request) -> Answer` is one.
pub trait Handler {
    /// Answers one message.
    fn handle(&mut self, request: Request) -> Answer;
}

impl<F: FnMut(Request) -> Answer> Handler for F {
    fn handle(&mut self, request: Request) -> Answer {
        self(request)
    }
}

/// Makes this crate, a `cdylib`, an agent.
///
/// It takes an expression whose value is a [`Handler`]: `agent!(answer)` for a function, or
/// `agent!(Counter::default())` for a struct. That is evaluated in `$PWD` when the first message
/// comes, and kept for the rest.
#[macro_export]
macro_rules! agent {
    ($handler:expr $(,)?) => {
        const _: () = {
            struct CohabAgent;

            impl $crate::__export::Guest for CohabAgent {
                fn handle(
                    request: $crate::__export::RawRequest,
                ) -> ::core::result::Result<::std::string::String, ::std::string::String> {
                    $crate::__export::dispatch(request, || ::std::boxed::Box::new($handler))
                }
            }

    $crate::__export::export!(CohabAgent with_types_in $crate::__export);
        };
    };
}
