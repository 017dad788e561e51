"""Grammar files: Fast-DENSER's syntax, plus comments, wrapped rules and log-scale ranges."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self, cast

from lark import Lark, Token, Tree, UnexpectedInput

from wattnas.errors import UserError, suggest
from wattnas.spaces.parameter import Parameter

MAX_RULES = 1000
MAX_SYMBOLS = 1000
"""The most symbols in the shortest expansion of a rule; a longer expansion is wound up there."""

_SYNTAX = r"""
    start: rule+
    rule: HEAD alternative ("|" alternative)*
    alternative: (REFERENCE | PARAMETER | WORD)*

    HEAD.2: /<[^<>\s]+>\s*::=/
    REFERENCE: /<[^<>\s]+>/
    PARAMETER: /\[[^\[\]]*\]/
    WORD: /[^\s|<>\[\]#]+/
    COMMENT.3: /(#|\/\/)[^\n]*/
    %ignore COMMENT
    %ignore /\s+/
"""


@dataclass(frozen=True)
class Reference:
    """`<rule>`."""

    rule: str


Symbol = Reference | Parameter | str
Alternative = tuple[Symbol, ...]


@dataclass(frozen=True)
class Grammar:
    """`shortest` gives for each rule the alternative that ends an expansion soonest."""

    name: str
    rules: Mapping[str, tuple[Alternative, ...]]
    shortest: Mapping[str, int]

    @classmethod
    def parse(cls, text: str, name: str = "grammar") -> Self:
        """Read and check a grammar; `name` starts each message."""
        trees = _rule_trees(text, name)
        rules = {
            rule: tuple(
                tuple(_symbol(cast(Token, token), rule, trees, name) for token in option.children)
                for option in cast(list[Tree[Token]], tree.children[1:])
            )
            for rule, tree in trees.items()
        }
        shortest = _shortest(rules)
        for rule in rules.keys() - shortest.keys():
            line = cast(Token, trees[rule].children[0]).line
            raise UserError(
                f"{name}:{line}: <{rule}> never ends, or not within {MAX_SYMBOLS} symbols. "
                "Give it an alternative that does not lead back to it."
            )
        return cls(name, rules, shortest)

    def require(self, rule: str) -> None:
        """Check that an entry rule exists."""
        if rule not in self.rules:
            raise UserError(
                f"{self.name}: the search starts from <{rule}>, which is not defined. "
                + _suggest_rule(rule, self.rules)
            )


@cache
def _parser() -> Lark:
    return Lark(_SYNTAX, parser="lalr")


def _rule_trees(text: str, name: str) -> dict[str, Tree[Token]]:
    """By name; as in Fast-DENSER, a rule that is defined twice keeps its last definition."""
    try:
        trees = cast(list[Tree[Token]], _parser().parse(text).children)
    except UnexpectedInput as error:
        found = text[error.pos_in_stream or 0 :].partition("\n")[0].strip()[:40]
        raise UserError(
            f"{name}:{max(error.line, 1)}: cannot read {found!r}. "
            "A rule reads <name> ::= key:value <other> [name,int,1,0,9] | ..."
        ) from None
    if len(trees) > MAX_RULES:
        raise UserError(f"{name} has {len(trees)} rules. The limit is {MAX_RULES}.")
    return {str(tree.children[0])[1:].partition(">")[0]: tree for tree in trees}


def _symbol(token: Token, rule: str, defined: Mapping[str, object], name: str) -> Symbol:
    place, inside = f"{name}:{token.line}: <{rule}>", token[1:-1]
    if token.type == "REFERENCE":
        if inside not in defined:
            advice = _suggest_rule(inside, defined)
            raise UserError(f"{place} uses {token}, which is not defined. {advice}")
        return Reference(inside)
    if token.type == "PARAMETER":
        try:
            return Parameter.parse(inside)
        except ValueError as problem:
            raise UserError(f"{place} has [{' '.join(inside.split())}], but {problem}.") from None
    key, _, value = token.partition(":")
    if not (key and value):
        raise UserError(
            f"{place} has {token.value!r}. Write key:value without spaces, "
            "or <name> ::= to start a rule."
        )
    return str(token)


def _suggest_rule(rule: str, defined: Mapping[str, object]) -> str:
    return suggest(f"<{rule}>", (f"<{other}>" for other in defined))


def _shortest(rules: Mapping[str, tuple[Alternative, ...]]) -> dict[str, int]:
    """Each rule's shortest alternative, leaving out the rules that never end."""
    length: dict[str, float] = dict.fromkeys(rules, math.inf)
    shortest: dict[str, int] = {}
    improved = True
    while improved:
        improved = False
        for rule, alternatives in rules.items():
            for index, symbols in enumerate(alternatives):
                size = 1 + sum(length[s.rule] if isinstance(s, Reference) else 1 for s in symbols)
                if size < length[rule] and size <= MAX_SYMBOLS:
                    length[rule], shortest[rule], improved = size, index, True
    return shortest
