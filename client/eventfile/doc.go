// Package eventfile reads events in the forms that users have them: JSON, or a table with a header, gzipped or not.
//
// A table may come straight from a spreadsheet. These are read as a clean file: a "sep=" line, any line ends,
// quoted line breaks, quotes within unquoted cells, blank rows, empty columns at the end, spaces around cells,
// and a repeated header. Decimal commas and thousands separators are read where some number shows which is
// which. A first column of whole numbers with no name, as R and pandas write it, is left out.
//
// These are faults: a title above the header, no header, a last row of totals, an unclosed quote outside TSV, a
// value in a column with no name, and Windows-1252 beyond ASCII.
package eventfile
