"""Exporting de-identified slides, and finding duplicate scans."""
