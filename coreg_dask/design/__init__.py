"""From columns of a phenotype table to the arrays that a fit takes."""
