"""The report on one graph: what it holds, and that as a web page and as a workbook."""
