//! The `cohab:sandbox` contract as generated, for what the rest of the SDK does not wrap.

wit_bindgen::generate!({
    path: "../../wit",
    world: "imports",
    with: {
        "wasi:io/error@0.2.12": wasip2::io::error,
        "wasi:io/poll@0.2.12": wasip2::io::poll,
        "wasi:io/streams@0.2.12": wasip2::io::streams,
    },
});

/// Makes the linker keep the description of these imports. It takes an object file only if
/// something refers to it, and inlining can remove every reference that wit-bindgen makes.
pub(crate) fn link() {
    std::hint::black_box(__link_custom_section_describing_imports as fn());
}
