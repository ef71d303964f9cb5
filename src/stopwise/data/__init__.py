"""The nouns that every layer shares: items, results, outcomes and errors."""
