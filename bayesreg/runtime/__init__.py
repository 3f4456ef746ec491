"""What any numerical program needs: compilation, threads, random streams, limits and progress."""
