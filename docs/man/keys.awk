# Fills in perfd.conf.5.in, the second input, from the output of "perfd --dump-config", the first.

function roff(text) {
    gsub(/\\/, "\\e", text)
    return text ~ /^[.']/ ? "\\&" text : text
}

NR == FNR && /^\[/ { keys = keys ".SS " $0 "\n" }
NR == FNR && /^# / { help = help roff(substr($0, 3)) "\n" }
NR == FNR && /^#[A-Z]/ {
    equals = index($0, "=")
    keys = keys ".TP\n.B " substr($0, 2, equals - 1) "\n" help
    if (equals < length($0))
        keys = keys "Default:\n\\fB" roff(substr($0, equals + 1)) "\\fR\n"
    help = ""
}
NR == FNR { next }

$0 == "@KEYS@" { printf "%s", keys; next }
{ print }
