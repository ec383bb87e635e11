"""What every stage uses: errors, files, downloads and progress."""
