//! `getopt`, which puts a script's arguments in order and quotes them for `eval set --`.

use uucore::error::{UResult, USimpleError, set_exit_code};

use crate::cli::Arguments;

fn quote(text: &str) -> String {
    format!(" '{}'", text.replace('\'', r"'\''"))
}

/// The value of an option, by the `colons` after its name: one needs a value, and two allow one.
fn value<'a>(
    option: &str,
    colons: &str,
    attached: Option<&'a str>,
    rest: &mut &[&'a str],
) -> Result<String, String> {
    match (colons.starts_with("::"), colons.starts_with(':'), attached) {
        (_, true, Some(value)) => Ok(quote(value)),
        (true, _, None) => Ok(quote("")),
        (_, true, None) => rest
            .split_off_first()
            .map(|value| quote(value))
            .ok_or_else(|| format!("option '{option}' requires an argument")),
        (_, false, Some(_)) => Err(format!("option '{option}' doesn't allow an argument")),
        (_, false, None) => Ok(String::new()),
    }
}

fn long_option<'a>(word: &'a str, known: &[&str], rest: &mut &[&'a str]) -> Result<String, String> {
    let (name, attached) = word
        .split_once('=')
        .map_or((word, None), |(name, value)| (name, Some(value)));
    let mut candidates: Vec<_> = known
        .iter()
        .filter(|known| known.starts_with(name))
        .collect();
    if let Some(exact) = known
        .iter()
        .find(|known| known.trim_end_matches(':') == name)
    {
        candidates = vec![exact];
    }
    let [found] = candidates[..] else {
        return Err(format!("unrecognized or ambiguous option '--{name}'"));
    };
    let (name, colons) = found.split_at(found.trim_end_matches(':').len());
    Ok(format!(
        " --{name}{}",
        value(&format!("--{name}"), colons, attached, rest)?
    ))
}

pub fn run() -> UResult<()> {
    let arguments = Arguments::parse(&["o,options=", "l,longoptions=", "n,name=", "q,quiet"], 2);
    let letters = arguments
        .value("options")
        .ok_or_else(|| USimpleError::new(2, "-o is required"))?;
    let long: Vec<_> = arguments
        .values("longoptions")
        .into_iter()
        .flat_map(|list| list.split([',', ' ', '\n']))
        .collect();
    let words = arguments.operands();
    let (mut rest, mut options, mut operands) = (&words[..], Vec::new(), String::new());
    while let Some(&word) = rest.split_off_first().filter(|&&word| word != "--") {
        if let Some(name) = word.strip_prefix("--") {
            options.push(long_option(name, &long, &mut rest));
        } else if let Some(cluster) = word.strip_prefix('-').filter(|cluster| !cluster.is_empty()) {
            let mut chars = cluster.chars();
            while let Some(letter) = chars.next() {
                let Some((_, colons)) = letters.split_once(letter).filter(|_| letter != ':') else {
                    options.push(Err(format!("invalid option -- '{letter}'")));
                    continue;
                };
                let attached = colons
                    .starts_with(':')
                    .then(|| std::mem::replace(&mut chars, "".chars()).as_str());
                let option = format!("-{letter}");
                let value = value(
                    &option,
                    colons,
                    attached.filter(|text| !text.is_empty()),
                    &mut rest,
                );
                options.push(value.map(|value| format!(" {option}{value}")));
            }
        } else {
            operands += &quote(word);
            if letters.starts_with('+') {
                break;
            }
        }
    }
    for problem in options.iter().filter_map(|option| option.as_ref().err()) {
        set_exit_code(1);
        if !arguments.has("quiet") {
            eprintln!("{}: {problem}", arguments.value("name").unwrap_or("getopt"));
        }
    }
    let options: String = options.into_iter().flatten().collect();
    println!(
        "{options} --{operands}{}",
        rest.iter().map(|word| quote(word)).collect::<String>()
    );
    Ok(())
}
