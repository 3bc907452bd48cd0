# A program that reaches CUDA only through a shared library, built for an architecture that CUDA 13 has dropped.
test: app
	./app
app: main.c libcards.so
	cc main.c -L. -lcards -Wl,-rpath,$(CURDIR) -o $@
libcards.so: cards.o kernel.o
	nvcc -shared -arch=sm_60 $^ -lcublas -lcuda -lnvrtc -lnvidia-ml -o $@
cards.o: cards.c
	nvcc -c -arch=sm_60 -Xcompiler -fPIC $<
kernel.o: kernel.cu
	nvcc -c -gencode arch=compute_35,code=sm_35 -Xcompiler -fPIC $<
