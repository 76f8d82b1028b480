"""What the columns and classes of a flow table stand for, whichever meter wrote it."""

import re
from collections.abc import Sequence

from mlp_research.data.cells import Cells
from mlp_research.data.table import Table
from mlp_research.errors import UserError, suggest

_LABEL = r"(class|label)(_?\d+)?"
# A second label, such as the kind of attack, gives the first away.
_LABEL_LIKE = rf"{_LABEL}|(.*_)?(label|category)|attack(_cat|_type)?|(application|app)_name"
# What another classifier made of a flow, and names and fingerprints, which tell who spoke.
_VERDICT = (
    r"(application|app)(_(id|category.*|is_guessed|confidence|proto.*|type))?|protocol_name"
    r"|(.*_)?(n?dpi|l7(proto\w*)?|service|verdict|predict(ed|ion)|confidence|risk|score|signature"
    r"|alert(ed)?|detected|fingerprint|ja[34][a-z]*|hassh|hash|sni)(_.*)?"
    r"|(is_)?(vpn|tor|proxy|tunnel(l?ed)?|attack|malicious|benign|encrypted)"
)
# The only text that describes a flow itself.
_OF_TRANSPORT = r"(.*_)?(flags?|flgs|state|history|dir|direction)"
_TRANSPORT = r"(?i)tcp|udp|icmp(v?6)?|\d+|true|false"
_CAPTURE = r"(capture|pcap|trace)(_?(id|name|file))?|(source_)?file(_?name)?"
_END = r"(src|dst|dest|source|destination|client|server|s|d)"
_IDENTITY = "|".join(
    [
        rf"(.*_)?({_END}_?)?(ip(v?[46])?_?(addr(ess)?)?|addr|address|mac|oui|host|port)(_(number|num|no))?",
        r"(?!bytes_|packets_|pkts_)(.*_)?(src|dst|source|destination)|id_(orig|resp)_[hp]|[sd][ap]",
        r"(.*_)?(id|uid|uuid)|flowid|index|unnamed.*|meter",
        r"(.*_)?(time_?stamp|date|date_?time)(_.*)?|[sl]?time|t[se]|(frame_)?time_epoch",
        r"(flow_)?(start|end)(_?time)?(_[a-z]*s)?|(.*_)?(first|last)_(seen|switched)(_.*)?",
        r"(time_)?(first|last)|time_(start|end)|unix_n?secs",
        _CAPTURE,
    ]
)
_ADDRESS = r"\d{1,3}(\.\d{1,3}){3}.*|[0-9a-fA-F]*(:[0-9a-fA-F]*){2,7}"
_NEGATED = r"(non|not|no|without)_?vpn"
_ORDINARY = (
    rf"{_NEGATED}.*|(benign|normal|safe|legit(imate)?|clean|harmless|regular|plain|direct|clear)"
    r"(_?(traffic|flows?))?|background|good|ok|negative|false|no|0"
)
_ALARMING = (
    r"(.*_)?(vpn|tor|proxy|tunnel(l?ed)?|attacks?|malicious|malware|bot(net)?|intrusion|d?dos|"
    r"anomal(y|ous)|abnormal|suspicious|threat|unsafe)(_.*)?|bad|positive|true|yes|1"
)
_NEGATION = r"(non|not|no|without)_?"


def label_columns(table: Table) -> list[str]:
    return [name for name in table.frame if re.fullmatch(_LABEL, _words(name))]


def find_target(table: Table, is_arff: bool) -> str:
    """The column named like a label or, as Weka has it, an ARFF file's last."""
    labels = label_columns(table)
    if not labels and not is_arff:
        raise UserError(
            f"{table.origin} has no column named class or label. Name the column of classes "
            "with data.target."
        )
    return labels[0] if labels else table.frame.columns[-1]


def find_capture(table: Table) -> str | None:
    return next((name for name in table.frame if re.fullmatch(_CAPTURE, _words(name))), None)


def find_endpoints(table: Table) -> list[str]:
    """The source's address and port, and then the destination's; none unless it has all four."""
    found = [
        next((name for name in table.frame if re.fullmatch(end + part, _words(name))), "")
        for end in ("(ipv4_|l4_)?(src|source|id_orig)", "(ipv4_|l4_)?(dst|destination|id_resp)")
        for part in ("(_?(ip|addr|address|h))?", "_?(port|p)")
    ]
    return found if all(found) else []


def non_features(cells: Cells) -> list[str]:
    """Addresses, ports, times, ids, labels and names: what does not describe a flow's packets."""

    def is_one(name: str) -> bool:
        words = _words(name)
        if re.fullmatch(f"{_IDENTITY}|{_LABEL_LIKE}|{_VERDICT}", words):
            return True
        column, kind = cells.table.frame[name], cells.kind(name)
        if column.dtype.kind != "O":
            return kind == "date"
        if column.head(200).str.fullmatch(_ADDRESS).mean() > 0.5 or kind == "date":
            return True
        if kind == "number" or re.fullmatch(_OF_TRANSPORT, words):
            return False
        # Wireshark's "Protocol" is its own verdict, such as OpenVPN.
        return not cells.labels(name).dropna().str.fullmatch(_TRANSPORT).mean() > 0.75

    return list(filter(is_one, cells.table.frame))


def positive_classes(labels: Sequence[str], given: Sequence[object] | None) -> list[str]:
    """The classes that a detector should flag; none if many names leave that open."""
    if given is not None:
        spelling = {label.casefold(): label for label in labels} | {x: x for x in labels}
        chosen = {str(x): spelling.get(str(x)) or spelling.get(str(x).casefold()) for x in given}
        for name in (name for name, label in chosen.items() if label is None):
            raise UserError(f"data.positive: there is no class {name!r}. {suggest(name, labels)}")
        if set(chosen.values()) == set(labels):
            raise UserError("data.positive names every class, so none is left to be a false alarm.")
        return [label for label in labels if label in chosen.values()]
    words = {label: _words(label) for label in labels}
    ordinary = {x for x in labels if _is_ordinary(words[x])}
    tunnelled = {x for x in labels if "vpn" in words[x] and not re.search(_NEGATED, words[x])}
    alarming = {x for x in labels if re.fullmatch(_ALARMING, words[x]) and not _denied(words[x])}
    is_numbered = all(word.isdigit() for word in words.values()) and set(labels) != {"0", "1"}
    guesses = [set(labels) - ordinary, tunnelled, alarming if len(labels) == 2 else set()]
    for guess in [] if is_numbered else guesses:
        if 0 < len(guess) < len(labels):
            return [label for label in labels if label in guess]
    if len(labels) == 2:
        raise UserError(
            f"the names {labels[0]!r} and {labels[1]!r} do not say which class should raise an "
            "alarm. Name it with data.positive, or set data.positive = [] for neither."
        )
    return []


def _is_ordinary(words: str) -> bool:
    return bool(re.fullmatch(_ORDINARY, words) or re.fullmatch(_ALARMING, _denied(words)))


def _denied(words: str) -> str:
    """What a name such as "non_tor" says that it is not; otherwise nothing."""
    found = re.fullmatch(f"{_NEGATION}(?P<what>.+)", words)
    return found["what"] if found else ""


def _words(name: str) -> str:
    """In lower case with underscores, however the words were joined."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()
