"""Speed benchmarks of sacup against comparable libraries."""
