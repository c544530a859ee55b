"""Excel workbooks. Only this package's modules import openpyxl, and nothing imports them before a workbook is read."""

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm")
