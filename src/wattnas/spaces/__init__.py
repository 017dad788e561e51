"""What can be searched. `space` is the interface, which a grammar and a table both meet.

- Grammars: `grammar` and `parameter` read the file. `genes` expand one rule, and a `genotype` holds
  them in modules. `grammar_space` draws genotypes, and changes them with `mutations`; `breeding`
  applies those at Fast-DENSER's rates instead.
- Starting from a given network: `derivation` finds its genotype, and `origin_grammar` writes
  rules for one that the grammar cannot spell.
- Tables: `table` reads one, and `table_space` finds neighbours in it by their `likeness`.
"""
